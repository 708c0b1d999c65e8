#include <nlohmann/json.hpp>

#include "capture/recording.hpp"

namespace inlane {
namespace {

using Json = nlohmann::ordered_json;

Json encode(const Graph& graph);

Json encode(const Edge& edge) {
  if (edge.data == EdgeData{}) {
    return edge.from;
  }
  return {{"node", edge.from},
          {"type", edge.data.type},
          {"from_port", edge.data.from_port},
          {"to_port", edge.data.to_port}};
}

Json encode(const Node& node) {
  const Work& work = node.work;
  Json json = {{"id", node.id}, {"kind", kind_name(work.kind)}, {"parents", Json::array()}};
  for (const Edge& edge : node.parents) {
    json["parents"].push_back(encode(edge));
  }
  if (work.stream) {
    json["stream"] = *work.stream;
  }
  const auto put = [&]<class T>(const char* key, const T& value) {
    if (value != T{}) {
      json[key] = value;
    }
  };
  put("name", work.name);
  put("grid", work.grid);
  put("block", work.block);
  put("shared_bytes", work.shared_bytes);
  put("bytes", work.bytes);
  put("attributes", work.attributes);
  put("may_wait", work.may_wait);
  put("fixed", work.fixed);
  for (const Graph& body : node.bodies) {
    json["bodies"].push_back(encode(body));
  }
  return json;
}

Json encode(const Graph& graph) {
  Json nodes = Json::array();
  for (const Node& node : graph.nodes) {
    nodes.push_back(encode(node));
  }
  Json waits = Json::array();
  for (const StreamWait& wait : graph.waits) {
    waits.push_back({{"stream", wait.stream}, {"source", wait.source}, {"nodes", wait.nodes}});
  }
  return {{"nodes", std::move(nodes)}, {"waits", std::move(waits)}};
}

Json encode(const Source& source) {
  return {{"rank", source.rank ? Json(*source.rank) : Json()},
          {"pid", source.pid},
          {"number", source.number},
          {"label", source.label},
          {"device", source.device},
          {"driver_version", source.driver_version}};
}

}  // namespace

std::string_view outcome_name(Outcome outcome) {
  switch (outcome) {
    case Outcome::kRewritten: return "rewritten";
    case Outcome::kPassedThrough: return "passed-through";
    default: return "unchanged";
  }
}

std::string to_json(const Recording& recording) {
  const Json json = {{"format", "inlane-recording"},
                     {"version", kRecordingVersion},
                     {"source", encode(recording.source)},
                     {"passes", recording.passes},
                     {"outcome", outcome_name(recording.outcome)},
                     {"reason", recording.reason},
                     {"before", encode(recording.before)},
                     {"after", recording.after ? encode(*recording.after) : Json()}};
  // Labels and kernel names are the program's bytes, which need not be UTF-8.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace inlane
