// The keys of a recording, in the order in which they are written. The reader and the writer both follow
// these lists, and a test compares them with recording.schema.json.
#pragma once

#include <concepts>
#include <type_traits>

#include "capture/recording/recording.hpp"

namespace inlane {

enum Presence : std::uint8_t {
  kRequired,  // a file without it is refused
  kAlways,    // it is always written, but a file may lack it
  kIfSet,     // it is left out where it would hold nothing, false or 0
};

// The writer passes constant values, and the reader ones to fill in.
template <class Given, class T>
concept Is = std::same_as<std::remove_const_t<Given>, T>;

// An extent is an address or a size, and must be small enough that sums of them do not wrap.
void fields_of(Is<Buffer> auto& buffer, auto& field) {
  field("kind", buffer.kind, kRequired);
  field.extent("start", buffer.start, kAlways);
  field.extent("size", buffer.size, kAlways);
  field.extent("generation", buffer.generation, kAlways);
  field("pooled", buffer.pooled, kIfSet);
}

// A graph holds a position in one of these lists in place of what is long, or the same for many nodes.
struct Tables {
  std::vector<std::string> texts{};
  std::vector<Frame> frames{};
  std::vector<Work> launches{};
  std::vector<Access> uses{};
  std::vector<Buffer> buffers{};
};

// An entry only refers to tables that are listed before its own.
void table_fields_of(auto& tables, auto& field) {
  field("texts", tables.texts, kIfSet);
  field("frames", tables.frames, kIfSet);
  field("launches", tables.launches, kIfSet);
  field("uses", tables.uses, kIfSet);
  field("buffers", tables.buffers, kIfSet);
}

// A use is an access without its address and buffer.
void use_fields_of(Is<Access> auto& access, auto& field) {
  field("direction", access.direction, kRequired);
  field("trust", access.trust, kRequired);
  field.extent("bytes", access.bytes, kIfSet);
  field("exact", access.exact, kIfSet);
  field("scratch", access.scratch, kIfSet);
  field("argument", access.argument, kIfSet);
  field("use", access.use, kIfSet);
  field("evidence", access.evidence, kIfSet);
  field("in_place", access.in_place, kIfSet);
  field.extent("extent", access.extent, kIfSet);
}

void fields_of(Is<Access> auto& access, auto& field) {
  field.extent("address", access.address, kAlways);
  use_fields_of(access, field);
  field("buffer", access.buffer, kIfSet);
}

void fields_of(Is<Frame> auto& frame, auto& field) {
  field.text("function", frame.function);
  field.text("file", frame.file);
  field("line", frame.line, kIfSet);
  field.text("module", frame.module);
  field("offset", frame.offset, kIfSet);
}

void fields_of(Is<Site> auto& site, auto& field) {
  field("native", site.native, kAlways);
  field("python", site.python, kAlways);
}

void fields_of(Is<Place> auto& place, auto& field) {
  field("role", place.role, kRequired);
  fields_of(place.site, field);
}

void fields_of(Is<Finding> auto& finding, auto& field) {
  field("id", finding.id, kRequired);
  field("key", finding.key, kRequired);
  field("certain", finding.certain, kAlways);
  field("repaired", finding.repaired, kAlways);
  field("suppressed", finding.suppressed, kAlways);
  field("count", finding.count, kAlways);
  field("nodes", finding.nodes, kAlways);
  field("lines", finding.lines, kAlways);
  field("fix", finding.fix, kAlways);
  field("places", finding.places, kAlways);
  field("kernel", finding.kernel, kIfSet);
  field("argument", finding.argument, kIfSet);
  field("buffer", finding.buffer, kIfSet);
}

// A full edge is written as its node alone.
void fields_of(Is<Edge> auto& edge, auto& field) {
  field("node", edge.from, kRequired);
  field("type", edge.data.type, kAlways);
  field("from_port", edge.data.from_port, kAlways);
  field("to_port", edge.data.to_port, kAlways);
}

// A launch is the part of a node's work that is the same from layer to layer.
void launch_fields_of(Is<Work> auto& work, auto& field) {
  field("kind", work.kind, kRequired);
  field.text("name", work.name);
  field.text("operator", work.op);
  field("grid", work.grid, kIfSet);
  field("block", work.block, kIfSet);
  field("shared_bytes", work.shared_bytes, kIfSet);
  field("bytes", work.bytes, kIfSet);
  field("attributes", work.attributes, kIfSet);
  field("may_wait", work.may_wait, kIfSet);
  field("fixed", work.fixed, kIfSet);
}

void fields_of(Is<Work> auto& work, auto& field) {
  field.launch("launch", work);
  field("stream", work.stream, kIfSet);
  field("accesses", work.accesses, kIfSet);
  field("site", work.site, kIfSet);
  field("label", work.label, kIfSet);
}

// A node of `after` needs no more than this if `before` has the rest.
void position_fields_of(Is<Node> auto& node, auto& field) {
  field("id", node.id, kRequired);
  field("parents", node.parents, kRequired);
}

void fields_of(Is<Node> auto& node, auto& field) {
  position_fields_of(node, field);
  fields_of(node.work, field);
  field("bodies", node.bodies, kIfSet);
  field("stray", node.stray, kIfSet);
}

void fields_of(Is<Stray> auto& stray, auto& field) {
  field("position", stray.position, kRequired);
  field("sent_to", stray.stream, kRequired);
  fields_of(stray.work, field);
  field("declared", stray.declared, kIfSet);
  field("other_thread", stray.other_thread, kIfSet);
  field("held_back", stray.held_back, kIfSet);
  field("temporary", stray.temporary, kIfSet);
  field("obstacle", stray.obstacle, kIfSet);
  field("proven", stray.proven, kIfSet);
  field("requested", stray.requested, kIfSet);
}

void fields_of(Is<StreamWait> auto& wait, auto& field) {
  field("stream", wait.stream, kRequired);
  field("source", wait.source, kRequired);
  field("nodes", wait.nodes, kRequired);
}

void fields_of(Is<Graph> auto& graph, auto& field) {
  field("nodes", graph.nodes, kRequired);
  field("waits", graph.waits, kAlways);
  field("strays", graph.strays, kIfSet);
  field("sites", graph.sites, kIfSet);
}

// `after` leaves out the lists that `before` has too.
void rewritten_fields_of(Is<Graph> auto& after, const Graph& before, auto& field) {
  field.rewritten("nodes", after.nodes, before.nodes);
  field.inherited("waits", after.waits, before.waits);
  field.inherited("strays", after.strays, before.strays);
  field.inherited("sites", after.sites, before.sites);
}

void fields_of(Is<Source> auto& source, auto& field) {
  field("rank", source.rank, kAlways);
  field("pid", source.pid, kAlways);
  field("number", source.number, kAlways);
  field("label", source.label, kAlways);
  field("device", source.device, kAlways);
  field("driver_version", source.driver_version, kAlways);
  field("origin", source.origin, kAlways);
  field("run", source.run, kIfSet);
  field("segment", source.segment, kIfSet);
}

void fields_of(Is<Figures> auto& figures, auto& field) {
  field("nodes", figures.nodes, kRequired);
  field("edges", figures.edges, kRequired);
  field("forks", figures.forks, kRequired);
  field("width", figures.width, kRequired);
  field("lanes_before", figures.lanes_before, kRequired);
  field("lanes", figures.lanes, kRequired);
  field("costly_memsets", figures.costly_memsets, kIfSet);
  field("above_width", figures.above_width, kIfSet);
  field("fingerprint", figures.fingerprint, kRequired);
}

// The head uses no tables, so that it can be read alone.
void head_fields_of(Is<Recording> auto& recording, auto& field) {
  field("source", recording.source, kRequired);
  field("passes", recording.passes, kAlways);
  field("outcome", recording.outcome, kRequired);
  field("reason", recording.reason, kAlways);
  field("findings", recording.findings, kAlways);
  field("figures", recording.figures, kIfSet);
}

void body_fields_of(Is<Recording> auto& recording, auto& field) {
  field("before", recording.before, kRequired);
  field.rewritten("after", recording.after, recording.before);
}

}  // namespace inlane
