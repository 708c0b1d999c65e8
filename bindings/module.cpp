// inlane._core, which only the inlane package may import. _core.pyi gives its types.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "capture/declarations.hpp"
#include "capture/error.hpp"
#include "capture/recording_file.hpp"
#include "capture/spelling.hpp"
#include "passes/checks.hpp"
#include "passes/overview.hpp"
#include "passes/pipeline.hpp"

namespace py = pybind11;
using namespace inlane;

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
      .def_property_readonly("lanes", [](const Overview& overview) { return overview.lanes.count; })
      .def_property_readonly("lane_of", [](const Overview& overview) { return overview.lanes.of; });

  py::class_<Graph>(module, "Graph").def("overview", overview_of).def("lanes", [](const Graph& graph) {
    return predict_lanes(graph).count;
  });

  py::class_<Source>(module, "Source")
      .def_readonly("rank", &Source::rank)
      .def_readonly("pid", &Source::pid)
      .def_readonly("number", &Source::number)
      .def_readonly("label", &Source::label)
      .def_readonly("device", &Source::device)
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
      .def_readonly("source", &Recording::source)
      .def_readonly("passes", &Recording::passes)
      .def_readonly("reason", &Recording::reason)
      .def_readonly("before", &Recording::before)
      .def_property_readonly("findings", [](const Recording& recording) { return recording.findings; })
      .def_property_readonly("result", &Recording::result)
      .def_property_readonly("outcome",
                             [](const Recording& recording) { return spelling(recording.outcome); })
      .def("run_passes",
           [](Recording& recording, std::string_view list) {
             run_pipeline(parse_pipeline(list), recording);
             run_checks(recording);
           })
      .def("save", [](const Recording& recording, const std::string& path) { save(recording, path); });

  module.def("suppressed_by",
             [](std::string_view settings) { return settings_from_json(settings).suppress; });
  module.def("check_passes", [](std::string_view list) { parse_pipeline(list); });
}
