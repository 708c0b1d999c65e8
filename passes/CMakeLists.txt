file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(inlane_passes STATIC ${sources})
set_target_properties(inlane_passes PROPERTIES UNITY_BUILD ${INLANE_UNITY_BUILD})
target_link_libraries(inlane_passes PUBLIC inlane_capture)
# It needs an object of its own, so that a test can link another registry in its place.
set_source_files_properties(pipeline/registry.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
