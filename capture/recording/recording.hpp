// One graph as the program made it and as inlane passed it on. docs/recordings.md describes the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capture/graph/graph.hpp"
#include "capture/recording/finding.hpp"

namespace inlane {

inline constexpr int kRecordingVersion = 1;

enum class Outcome : std::uint8_t {
  kUnchanged,      // no pass found anything to gain
  kRewritten,      // the driver got `after`
  kPassedThrough,  // the driver got the program's graph, for `reason`
  kNoGraph,        // it only holds findings: of a capture that failed, or of work outside any capture
};

enum class Origin : std::uint8_t { kCapture, kDump, kTrace };

// Where a graph was seen.
struct Source {
  std::optional<std::uint32_t> rank{};
  std::uint32_t pid = 0;
  std::uint32_t number = 0;  // counts the process's instantiations from 1; 0 if there was none
  std::string label{};
  std::string device{};
  std::uint32_t driver_version = 0;
  Origin origin = Origin::kCapture;  // which limits what is known of it
  bool operator==(const Source&) const = default;
};

// Such as `graph 3 "decode"`.
std::string name_of(const Source& source);

// Where a finding of the source's was made, such as `in graph 3 "decode"`.
std::string where_in(const Source& source);

struct Recording {
  Source source{};
  std::vector<std::string> passes{};
  Outcome outcome = Outcome::kUnchanged;
  std::string reason{};
  Graph before{};
  std::optional<Graph> after{};  // present exactly if rewritten
  std::vector<Finding> findings{};

  [[nodiscard]] const Graph& result() const { return after ? *after : before; }
  bool operator==(const Recording&) const = default;
};

std::string to_json(const Recording& recording);
std::string to_json(const Finding& finding);

// Throws InputError, naming the cause and its place in the file.
Recording recording_from_json(std::string_view text);

}  // namespace inlane
