#include <algorithm>

#include "capture/json_field.hpp"
#include "capture/spelling.hpp"

namespace inlane {
namespace {

Graph read_graph(const JsonField& field, int depth);

Edge read_edge(const JsonField& field) {
  if (!field.is_object()) {
    return {field.as<NodeIndex>(), {}};
  }
  Edge edge{field.at("node").as<NodeIndex>(), {}};
  field.read("type", edge.data.type);
  field.read("from_port", edge.data.from_port);
  field.read("to_port", edge.data.to_port);
  return edge;
}

void read_dimensions(const JsonField& node, const char* key, std::array<std::uint32_t, 3>& target) {
  if (const auto field = node.find(key)) {
    std::vector<std::uint32_t> values;
    field->for_each([&](const JsonField& value) { values.push_back(value.as<std::uint32_t>()); });
    if (values.size() != target.size()) {
      field->reject("must hold three numbers");
    }
    std::ranges::copy(values, target.begin());
  }
}

template <class Enum>
Enum read_enum(const JsonField& field) {
  const auto& names = kSpellings<Enum>;
  const auto* found = std::ranges::find(names, field.as<std::string>());
  if (found == names.end()) {
    std::string list;
    for (const char* name : names) {
      list += (list.empty() ? "" : ", ") + std::string(name);
    }
    field.reject("must be one of " + list);
  }
  return static_cast<Enum>(found - names.begin());
}

// Sums of these must not wrap.
std::uint64_t read_extent(const JsonField& field, const char* key) {
  const auto value = field.find(key);
  if (value && value->as<std::int64_t>() < 0) {
    value->reject("must not be negative");
  }
  return value ? value->as<std::uint64_t>() : 0;
}

Access read_access(const JsonField& field) {
  Access access{read_extent(field, "address"), read_extent(field, "bytes"),
                read_enum<Direction>(field.at("direction")), read_enum<Trust>(field.at("trust"))};
  field.read("exact", access.exact);
  field.read("scratch", access.scratch);
  field.read("argument", access.argument);
  if (const auto buffer = field.find("buffer")) {
    access.buffer = {read_enum<BufferKind>(buffer->at("kind")), read_extent(*buffer, "start"),
                     read_extent(*buffer, "size"), read_extent(*buffer, "generation")};
    buffer->read("pooled", access.buffer.pooled);
  }
  return access;
}

Frame read_frame(const JsonField& field) {
  Frame frame;
  field.read("function", frame.function);
  field.read("file", frame.file);
  field.read("line", frame.line);
  field.read("module", frame.module);
  field.read("offset", frame.offset);
  return frame;
}

Site read_site(const JsonField& field) {
  Site site;
  field.for_each("native", [&](const JsonField& frame) { site.native.push_back(read_frame(frame)); });
  field.for_each("python", [&](const JsonField& frame) { site.python.push_back(read_frame(frame)); });
  return site;
}

Work read_work(const JsonField& field) {
  const auto kind = kind_named(field.at("kind").as<std::string>());
  if (!kind) {
    field.at("kind").reject("is not a kind of node");
  }
  Work work{*kind};
  field.read("stream", work.stream);
  field.read("name", work.name);
  read_dimensions(field, "grid", work.grid);
  read_dimensions(field, "block", work.block);
  field.read("shared_bytes", work.shared_bytes);
  field.read("bytes", work.bytes);
  field.read("may_wait", work.may_wait);
  field.read("fixed", work.fixed);
  field.read("site", work.site);
  field.read("label", work.label);
  field.for_each("accesses", [&](const JsonField& access) { work.accesses.push_back(read_access(access)); });
  if (const auto attributes = field.find("attributes")) {
    attributes->for_each_member([&](const std::string& name, const JsonField& value) {
      work.attributes[name] = value.as<std::int64_t>();
    });
  }
  return work;
}

Node read_node(const JsonField& field, int depth) {
  Node node{field.at("id").as<NodeIndex>(), read_work(field), {}, {}};
  field.at("parents").for_each([&](const JsonField& edge) { node.parents.push_back(read_edge(edge)); });
  field.for_each("bodies",
                 [&](const JsonField& body) { node.bodies.push_back(read_graph(body, depth + 1)); });
  field.read("stray", node.stray);
  return node;
}

Stray read_stray(const JsonField& field) {
  Stray stray{read_work(field), field.at("position").as<NodeIndex>(),
              read_enum<StreamKind>(field.at("sent_to"))};
  if (stray.work.kind > NodeKind::kMemset) {
    field.at("kind").reject("must be kernel, memcpy or memset");
  }
  field.read("declared", stray.declared);
  field.read("other_thread", stray.other_thread);
  field.read("held_back", stray.held_back);
  field.read("temporary", stray.temporary);
  field.read("obstacle", stray.obstacle);
  field.read("proven", stray.proven);
  field.read("requested", stray.requested);
  return stray;
}

StreamWait read_wait(const JsonField& field) {
  StreamWait wait{field.at("stream").as<StreamIndex>(), field.at("source").as<StreamIndex>()};
  field.at("nodes").for_each([&](const JsonField& node) { wait.nodes.push_back(node.as<NodeIndex>()); });
  return wait;
}

Graph read_graph(const JsonField& field, int depth) {
  if (depth > kMaxNesting) {
    throw InputError("child graphs nest more than " + std::to_string(kMaxNesting) + " deep");
  }
  Graph graph;
  field.at("nodes").for_each([&](const JsonField& node) { graph.nodes.push_back(read_node(node, depth)); });
  field.for_each("waits", [&](const JsonField& wait) { graph.waits.push_back(read_wait(wait)); });
  field.for_each("strays", [&](const JsonField& stray) { graph.strays.push_back(read_stray(stray)); });
  field.for_each("sites", [&](const JsonField& site) { graph.sites.push_back(read_site(site)); });
  return graph;
}

Graph read_valid_graph(const JsonField& field) {
  Graph graph = read_graph(field, 0);
  try {
    validate(graph);
  } catch (const InputError& error) {
    field.reject(std::string("is not a valid graph: ") + error.what());
  }
  return graph;
}

bool in_program_order(const Graph& graph) {
  return count_kept(graph) == graph.nodes.size() && std::ranges::all_of(graph.nodes, [](const Node& node) {
           return std::ranges::all_of(node.bodies, in_program_order);
         });
}

Source read_source(const JsonField& field) {
  Source source;
  field.read("rank", source.rank);
  field.read("pid", source.pid);
  field.read("number", source.number);
  field.read("label", source.label);
  field.read("device", source.device);
  field.read("driver_version", source.driver_version);
  if (const auto origin = field.find("origin")) {
    source.origin = read_enum<Origin>(*origin);
    if (source.origin == Origin::kTrace) {
      origin->reject("must be capture or dump");
    }
  }
  return source;
}

Finding read_finding(const JsonField& field) {
  Finding finding{field.at("id").as<std::string>(), field.at("key").as<std::string>()};
  field.read("certain", finding.certain);
  field.read("repaired", finding.repaired);
  field.read("suppressed", finding.suppressed);
  field.read("count", finding.count);
  field.read("fix", finding.fix);
  field.for_each("nodes", [&](const JsonField& node) { finding.nodes.push_back(node.as<NodeIndex>()); });
  field.for_each("lines", [&](const JsonField& line) { finding.lines.push_back(line.as<std::string>()); });
  field.for_each("places", [&](const JsonField& place) {
    finding.places.push_back({place.at("role").as<std::string>(), read_site(place)});
  });
  return finding;
}

}  // namespace

Recording recording_from_json(std::string_view text) {
  const nlohmann::json json = parse_json(text, "a recording, DOT dump or profiler trace");
  if (!json.is_object() || !json.contains("format") || json["format"] != "inlane-recording") {
    throw InputError(
        R"(not a recording or profiler trace: it has neither "format": "inlane-recording" nor "traceEvents")");
  }
  const JsonField root(json);
  const auto version = root.at("version").as<std::uint32_t>();
  if (version > kRecordingVersion) {
    throw InputError("the recording has format version " + std::to_string(version) +
                     ", but this inlane reads up to version " + std::to_string(kRecordingVersion) +
                     "; upgrade inlane");
  }
  if (version == 0) {
    root.at("version").reject("must be at least 1");
  }
  Recording recording{read_source(root.at("source"))};
  root.for_each("passes", [&](const JsonField& pass) { recording.passes.push_back(pass.as<std::string>()); });
  recording.outcome = read_enum<Outcome>(root.at("outcome"));
  root.for_each("findings",
                [&](const JsonField& field) { recording.findings.push_back(read_finding(field)); });
  root.read("reason", recording.reason);
  recording.before = read_valid_graph(root.at("before"));
  if (!in_program_order(recording.before)) {
    root.at("before").reject("must list its nodes in the order of their ids");
  }
  if (recording.outcome == Outcome::kRewritten) {
    recording.after = read_valid_graph(root.at("after"));
  } else if (const auto after = root.find("after")) {
    after->reject("must be null unless the outcome is rewritten");
  }
  return recording;
}

}  // namespace inlane
