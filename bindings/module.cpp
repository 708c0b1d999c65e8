// inlane._core, which only the inlane package may import. _core.pyi gives its types.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "capture/importers/input.hpp"
#include "capture/kernels/collectives.hpp"
#include "capture/kernels/declarations.hpp"
#include "capture/recording/phrases.hpp"
#include "capture/recording/recording_file.hpp"
#include "capture/recording/spelling.hpp"
#include "capture/support/error.hpp"
#include "passes/checks/above_width.hpp"
#include "passes/checks/checks.hpp"
#include "passes/checks/lane_openers.hpp"
#include "passes/diff/diff.hpp"
#include "passes/diff/trace_matching.hpp"
#include "passes/pipeline/overview.hpp"
#include "passes/pipeline/pipeline.hpp"

namespace py = pybind11;
using namespace inlane;

namespace {

// The fields of inlane.Node, for each node with child graphs inlined.
py::list nodes_of(const Graph& graph) {
  using py::literals::operator""_a;
  const Graph flat = inlined(graph);
  const Lanes lanes = lanes_of(flat);
  std::map<std::pair<NodeKind, std::string>, py::str> names;
  py::list nodes;
  for (const Node& node : flat.nodes) {
    const Work& work = node.work;
    const auto [name, is_new] = names.try_emplace({work.kind, work.name});
    if (is_new) {
      name->second = work.kind == NodeKind::kKernel ? name_of(work) : std::string(kind_name(work.kind));
    }
    Order parents;
    std::ranges::transform(node.parents, std::back_inserter(parents), &Edge::from);
    const auto known = [](bool holds, auto value) { return holds ? py::cast(value) : py::none(); };
    const Timing timing = work.timing.value_or(Timing{});
    nodes.append(py::dict(
        "index"_a = nodes.size(), "id"_a = node.id, "kind"_a = kind_name(work.kind), "name"_a = name->second,
        "symbol"_a = work.name, "label"_a = work.label, "parents"_a = py::tuple(py::cast(parents)),
        "lane"_a = lanes.of[nodes.size()], "stream"_a = work.stream,
        "grid"_a = known(work.grid[0] != 0, std::tuple_cat(work.grid)),
        "block"_a = known(work.grid[0] != 0, std::tuple_cat(work.block)),
        "shared_bytes"_a = work.shared_bytes, "bytes"_a = work.bytes, "repaired"_a = node.stray.has_value(),
        "site"_a = summary_of(site_of(flat, work)), "start_us"_a = known(is_traced(flat), timing.start),
        "duration_us"_a = known(is_traced(flat), timing.duration),
        "event"_a = known(is_traced(flat), timing.event)));
  }
  return nodes;
}

Activity activity_in(const Graph& graph) {
  std::vector<Timing> work;
  std::ranges::transform(graph.nodes, std::back_inserter(work),
                         [](const Node& node) { return node.work.timing.value_or(Timing{}); });
  return activity_of(std::move(work));
}

void register_analyses(py::module_& module) {
  py::class_<Activity>(module, "Activity")
      .def_readonly("nodes", &Activity::nodes)
      .def_readonly("lanes", &Activity::lanes)
      .def_readonly("span", &Activity::span)
      .def_readonly("busy", &Activity::busy)
      .def_readonly("overlap", &Activity::overlap);
  py::class_<Culprit>(module, "Culprit")
      .def_readonly("node", &Culprit::node)
      .def_readonly("opener", &Culprit::opener)

      .def_readonly("lanes", &Culprit::lanes);
  py::class_<EarlyBranch>(module, "EarlyBranch")
      .def_readonly("head", &EarlyBranch::head)
      .def_readonly("last_before_join", &EarlyBranch::last_before_join)
      .def_readonly("join", &EarlyBranch::join)
      .def_readonly("count", &EarlyBranch::count);
  py::class_<Difference>(module, "Difference")
      .def_property_readonly("kind", [](const Difference& one) { return static_cast<int>(one.kind); })
      .def_readonly("subject", &Difference::subject)
      .def_readonly("detail", &Difference::detail)
      .def_readonly("in_a", &Difference::in_a)
      .def_readonly("in_b", &Difference::in_b);
  py::class_<Diff>(module, "Diff")
      .def_readonly("added", &Diff::added)
      .def_readonly("removed", &Diff::removed)
      .def_readonly("changed", &Diff::changed)
      .def_readonly("moved", &Diff::moved)
      .def_readonly("same_ordering", &Diff::same_ordering)
      .def_readonly("differences", &Diff::differences)
      .def_property_readonly("partners", [](const Diff& one) { return one.matching.of_a; });
  module.def("diff", [](const Recording& a, const Recording& b) {
    return diff(a.result(), a.source.origin, b.result(), b.source.origin);
  });
  module.attr("UNMATCHED") = kUnmatched;
  module.def("plain_json", plain_json);
  module.def("match_launch", match_launch);
  module.def("read_input", [](std::string_view text, const Progress& progress) {
    Input input = read_input(text, progress);
    std::vector<std::pair<std::string, Activity>> steps;
    steps.reserve(input.steps.size());
    for (TraceStep& step : input.steps) {
      steps.emplace_back(step.name, activity_of(std::move(step.work)));
    }
    for (Recording& recording : input.graphs) {
      if (recording.source.origin == Origin::kDump && recording.passes.empty()) {
        run_checks(recording);
      }
    }
    return std::pair(std::move(input.graphs), std::move(steps));
  });
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_exception<InputError>(module, "InputError", PyExc_ValueError);
  py::register_local_exception<std::system_error>(module, "WriteError", PyExc_OSError);

  py::class_<Overview>(module, "Overview")
      .def_readonly("nodes", &Overview::nodes)
      .def_readonly("edges", &Overview::edges)
      .def_readonly("width", &Overview::width)
      .def_readonly("capture_streams", &Overview::capture_streams)
      .def_readonly("forks", &Overview::forks)
      .def_readonly("joins", &Overview::joins)
      .def_readonly("costly_memsets", &Overview::costly_memsets)
      .def_property_readonly("lanes", [](const Overview& overview) { return overview.lanes.count; })
      .def_property_readonly("lane_of", [](const Overview& overview) { return overview.lanes.of; });

  py::class_<Graph>(module, "Graph")
      .def("overview", overview_of)
      .def("lanes", [](const Graph& graph) { return lanes_of(graph).count; })
      .def("nodes", nodes_of)
      .def("activity", activity_in)

      .def("early_branches", [](const Graph& graph) { return early_branches(inlined(graph)); })
      .def("culprits", [](const Graph& graph) {
        const Graph flat = inlined(graph);
        return culprits_in(flat, lanes_of(flat));
      });

  py::class_<Source>(module, "Source")
      .def_readonly("rank", &Source::rank)
      .def_readonly("pid", &Source::pid)
      .def_readonly("number", &Source::number)
      .def_readonly("label", &Source::label)
      .def_readonly("device", &Source::device)
      .def_property_readonly("origin", [](const Source& source) { return spelling(source.origin); })
      .def("where", where_in);

  py::class_<Finding>(module, "Finding")
      .def_readonly("key", &Finding::key)
      .def_readonly("certain", &Finding::certain)
      .def_readonly("repaired", &Finding::repaired)
      .def_readonly("suppressed", &Finding::suppressed)
      .def("matches",
           [](const Finding& finding, const std::vector<std::string>& patterns) {
             return is_suppressed(finding, patterns);
           })
      .def("with_repeat",
           [](const Finding& finding, const Finding& repeat) {
             std::vector<Finding> folded = {finding};
             fold_into(folded, repeat);
             return folded.front();
           })
      .def("message", message_of)
      .def("to_json", py::overload_cast<const Finding&>(to_json));

  py::class_<Recording>(module, "Recording")
      .def_static("from_json", recording_from_json)
      .def("add_traits",
           [](Recording& recording) {
             for (Node& node : recording.before.nodes) {
               add_traits(node.work);
             }
           })
      .def_readonly("source", &Recording::source)
      .def_readonly("passes", &Recording::passes)
      .def_readonly("reason", &Recording::reason)
      .def_readonly("before", &Recording::before)
      .def_property_readonly("findings", [](const Recording& recording) { return recording.findings; })
      .def_property_readonly("result", &Recording::result)
      .def_property_readonly("outcome",
                             [](const Recording& recording) { return spelling(recording.outcome); })
      .def("why_above_width", why_above_width)
      .def("run_passes",
           [](Recording& recording, std::string_view list) {
             run_pipeline(parse_pipeline(list), recording);
             run_checks(recording);
           })
      .def("copy", [](const Recording& recording) { return recording; })

      .def("save", [](const Recording& recording, const std::string& path) { save(recording, path); });

  register_analyses(module);
  // It reads the file as the library does, so that the two cannot disagree.
  module.def("suppressed_by",
             [](const std::string& path) { return settings_from_json(read_file(path)).suppress; });
  module.def("passes", [] {
    std::vector<std::tuple<std::string, std::string_view, bool>> rows;
    for (const Pass& pass : registry()) {
      rows.emplace_back(std::string(pass.name) + (pass.takes_seed ? "[=SEED]" : ""), pass.description,
                        pass.on_by_default);
    }
    return rows;
  });
  module.def("check_passes", [](std::string_view list) { parse_pipeline(list); });
}
