add_library(inlane_passes STATIC
  demand_order.cpp
  driver_view.cpp
  join_adjacent.cpp
  lane_model.cpp
  overview.cpp
  pipeline.cpp
  registry.cpp
  verifier.cpp)
target_link_libraries(inlane_passes PUBLIC inlane_capture PRIVATE Boost::headers)
