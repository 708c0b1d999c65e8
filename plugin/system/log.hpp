// Lines on standard error, each beginning "inlane: ".
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace spdlog {
class logger;
}

namespace inlane {

enum class LogLevel : std::uint8_t { kDebug, kInfo, kWarn, kOff };

std::optional<LogLevel> log_level_named(const char* name);

class Log {
 public:
  explicit Log(LogLevel level);

  [[nodiscard]] bool shows(LogLevel level) const;
  void write(LogLevel level, const std::string& message);
  // Only the first line has the prefix. They are written at once, so that no other line comes between.
  void write_lines(LogLevel level, const std::vector<std::string>& lines);

  // Says nothing if `key` was used before, so that a fault in each of thousands of graphs takes one line.
  void write_once(LogLevel level, const std::string& key, const std::string& message);

 private:
  std::shared_ptr<spdlog::logger> logger_;
  std::mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace inlane
