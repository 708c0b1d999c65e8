#include <nlohmann/json.hpp>

#include "capture/error.hpp"
#include "capture/spelling.hpp"

namespace inlane {
namespace {

using Json = nlohmann::ordered_json;

Json encode(const Frame& frame);
Json encode(const Site& site);
Json encode(const Place& place);
Json encode(const Access& access);
Json encode(const Edge& edge);
Json encode(const Node& node);
Json encode(const Stray& stray);
Json encode(const StreamWait& wait);
Json encode(const Graph& graph);
Json encode(const Finding& finding);

template <std::ranges::range Items>
Json encode(const Items& items) {
  Json json = Json::array();
  for (const auto& item : items) {
    json.push_back(encode(item));
  }
  return json;
}

// A key is left out where it would hold nothing, false or 0.
template <class T>
void put(Json& json, const char* key, const T& value) {
  if (value != T{}) {
    json[key] = value;
  }
}

template <class T>
void put(Json& json, const char* key, const std::optional<T>& value) {
  if (value) {
    json[key] = *value;
  }
}

template <class T>
void put(Json& json, const char* key, const std::vector<T>& items) {
  if (!items.empty()) {
    json[key] = encode(items);
  }
}

Json encode(const Frame& frame) {
  Json json = Json::object();
  put(json, "function", frame.function);
  put(json, "file", frame.file);
  put(json, "line", frame.line);
  put(json, "module", frame.module);
  put(json, "offset", frame.offset);
  return json;
}

Json encode(const Site& site) { return {{"native", encode(site.native)}, {"python", encode(site.python)}}; }

Json encode(const Place& place) {
  Json json = {{"role", place.role}};
  json.update(encode(place.site));
  return json;
}

Json encode(const Finding& finding) {
  return {{"id", finding.id},
          {"key", finding.key},
          {"certain", finding.certain},
          {"repaired", finding.repaired},
          {"suppressed", finding.suppressed},
          {"count", finding.count},
          {"nodes", finding.nodes},
          {"lines", finding.lines},
          {"fix", finding.fix},
          {"places", encode(finding.places)}};
}

Json encode(const Access& access) {
  Json json = {{"address", access.address},
               {"direction", spelling(access.direction)},
               {"trust", spelling(access.trust)}};
  put(json, "bytes", access.bytes);
  put(json, "exact", access.exact);
  put(json, "scratch", access.scratch);
  put(json, "argument", access.argument);
  if (const Buffer& buffer = access.buffer; buffer != Buffer{}) {
    json["buffer"] = {{"kind", spelling(buffer.kind)},
                      {"start", buffer.start},
                      {"size", buffer.size},
                      {"generation", buffer.generation}};
    put(json["buffer"], "pooled", buffer.pooled);
  }
  return json;
}

Json encode(const Edge& edge) {
  if (edge.data == EdgeData{}) {
    return edge.from;
  }
  return {{"node", edge.from},
          {"type", edge.data.type},
          {"from_port", edge.data.from_port},
          {"to_port", edge.data.to_port}};
}

void put_work(Json& json, const Work& work) {
  json["kind"] = kind_name(work.kind);
  put(json, "stream", work.stream);
  put(json, "name", work.name);
  put(json, "grid", work.grid);
  put(json, "block", work.block);
  put(json, "shared_bytes", work.shared_bytes);
  put(json, "bytes", work.bytes);
  put(json, "attributes", work.attributes);
  put(json, "may_wait", work.may_wait);
  put(json, "fixed", work.fixed);
  put(json, "accesses", work.accesses);
  put(json, "site", work.site);
  put(json, "label", work.label);
}

Json encode(const Node& node) {
  Json json = {{"id", node.id}, {"parents", encode(node.parents)}};
  put_work(json, node.work);
  put(json, "bodies", node.bodies);
  put(json, "stray", node.stray);
  return json;
}

Json encode(const Stray& stray) {
  Json json = {{"position", stray.position}, {"sent_to", spelling(stray.stream)}};
  put_work(json, stray.work);
  put(json, "declared", stray.declared);
  put(json, "other_thread", stray.other_thread);
  put(json, "held_back", stray.held_back);
  put(json, "temporary", stray.temporary);
  put(json, "obstacle", stray.obstacle);
  put(json, "proven", stray.proven);
  put(json, "requested", stray.requested);
  return json;
}

Json encode(const StreamWait& wait) {
  return {{"stream", wait.stream}, {"source", wait.source}, {"nodes", wait.nodes}};
}

Json encode(const Graph& graph) {
  Json json = {{"nodes", encode(graph.nodes)}, {"waits", encode(graph.waits)}};
  put(json, "strays", graph.strays);
  put(json, "sites", graph.sites);
  return json;
}

Json encode(const Source& source) {
  return {{"rank", source.rank ? Json(*source.rank) : Json()},
          {"pid", source.pid},
          {"number", source.number},
          {"label", source.label},
          {"device", source.device},
          {"driver_version", source.driver_version},
          {"origin", spelling(source.origin)}};
}

}  // namespace

std::string name_of(const Source& source) {
  return "graph " + std::to_string(source.number) + (source.label.empty() ? "" : " \"" + source.label + "\"");
}

std::string where_in(const Source& source) {
  const std::string rank = source.rank ? " on rank " + std::to_string(*source.rank) : "";
  if (source.number != 0) {
    return "in " + name_of(source) + rank;
  }
  return (source.label.empty() ? "with no graph" : "in \"" + source.label + "\", with no graph") + rank;
}

std::string to_json(const Recording& recording) {
  if (recording.source.origin == Origin::kTrace) {
    throw InputError("a trace has no edges, so it makes no recording");
  }
  const Json json = {{"format", "inlane-recording"},
                     {"version", kRecordingVersion},
                     {"source", encode(recording.source)},
                     {"passes", recording.passes},
                     {"outcome", spelling(recording.outcome)},
                     {"reason", recording.reason},
                     {"findings", encode(recording.findings)},
                     {"before", encode(recording.before)},
                     {"after", recording.after ? encode(*recording.after) : Json()}};
  // Labels and kernel names are the program's bytes, which need not be UTF-8.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string to_json(const Finding& finding) {
  return encode(finding).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace inlane
