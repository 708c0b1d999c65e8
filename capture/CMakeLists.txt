add_library(inlane_capture STATIC
  arguments.cpp
  collectives.cpp
  dag.cpp
  declarations.cpp
  dot_syntax.cpp
  dump_label.cpp
  dump_reader.cpp
  eager_order.cpp
  finding.cpp
  graph.cpp
  input.cpp
  kernel_facts.cpp
  kernel_name.cpp
  memory_map.cpp
  pairing.cpp
  reachability.cpp
  recorder.cpp
  recording_file.cpp
  recording_reader.cpp
  recording_writer.cpp
  shared_memory.cpp
  text.cpp
  trace_reader.cpp)
set_target_properties(inlane_capture PROPERTIES UNITY_BUILD ${INLANE_UNITY_BUILD})
target_include_directories(inlane_capture PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(inlane_capture PUBLIC Boost::headers PRIVATE nlohmann_json::nlohmann_json)
