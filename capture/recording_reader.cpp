#include <algorithm>

#include "capture/json_field.hpp"
#include "capture/recording.hpp"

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
  return node;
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
  return source;
}

Outcome read_outcome(const JsonField& field) {
  for (const Outcome outcome : {Outcome::kUnchanged, Outcome::kRewritten, Outcome::kPassedThrough}) {
    if (field.as<std::string>() == outcome_name(outcome)) {
      return outcome;
    }
  }
  field.reject("must be unchanged, rewritten or passed-through");
}

nlohmann::json parse(std::string_view text) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw InputError("the file is empty");
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) {
      throw InputError("the file is truncated: its JSON ends early");
    }
    const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
    throw InputError("not an inlane recording: invalid JSON on line " + std::to_string(line) + ", at byte " +
                     std::to_string(error.byte));
  } catch (const nlohmann::json::out_of_range&) {
    throw InputError("not an inlane recording: it holds a number that is too large");
  }
}

}  // namespace

Recording recording_from_json(std::string_view text) {
  const nlohmann::json json = parse(text);
  if (!json.is_object() || !json.contains("format") || json["format"] != "inlane-recording") {
    throw InputError(R"(not an inlane recording: it lacks "format": "inlane-recording")");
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
  recording.outcome = read_outcome(root.at("outcome"));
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
