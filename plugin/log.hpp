// Lines on standard error, each beginning "inlane: ".
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace spdlog {
class logger;
}

namespace inlane {

enum class LogLevel : std::uint8_t { kDebug, kInfo, kWarn, kOff };

std::optional<LogLevel> log_level_named(const char* name);

class Log {
 public:
  explicit Log(LogLevel level);

  void write(LogLevel level, const std::string& message);
  // Says nothing if `key` was used before, so that a fault in each of thousands of graphs takes one line.
  void write_once(LogLevel level, const std::string& key, const std::string& message);

 private:
  std::shared_ptr<spdlog::logger> logger_;
  std::mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace inlane
