add_library(inlane_passes STATIC
  above_width.cpp
  alignment.cpp
  check_lanes.cpp
  check_races.cpp
  check_strays.cpp
  checks.cpp
  demand_order.cpp
  diff.cpp
  driver_view.cpp
  editability.cpp
  full_edges.cpp
  head_start.cpp
  id_matching.cpp
  join_adjacent.cpp
  lane_model.cpp
  lane_openers.cpp
  link_lanes.cpp
  link_search.cpp
  matching.cpp
  memset_kernel.cpp
  node_changes.cpp
  node_views.cpp
  order_rules.cpp
  overview.cpp
  pipeline.cpp
  race_search.cpp
  registry.cpp
  scratch_stream.cpp
  serialize.cpp
  skeleton.cpp
  stray_ledger.cpp
  stray_proof.cpp
  stray_verdict.cpp
  timeline.cpp
  traced.cpp
  verifier.cpp
  words.cpp)
set_target_properties(inlane_passes PROPERTIES UNITY_BUILD ${INLANE_UNITY_BUILD})
target_link_libraries(inlane_passes PUBLIC inlane_capture)
# It needs an object of its own, so that a test can link another registry in its place.
set_source_files_properties(registry.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
