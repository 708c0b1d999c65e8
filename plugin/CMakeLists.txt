add_library(inlane_plugin OBJECT
  added_nodes.cpp
  c_api.cpp
  calls.cpp
  capture_end.cpp
  capture_hooks.cpp
  child_process.cpp
  dlsym_hook.cpp
  driver.cpp
  eager.cpp
  edge_edit.cpp
  executable_hooks.cpp
  failures.cpp
  fill.cpp
  frame_names.cpp
  graph_facts.cpp
  graph_hooks.cpp
  graph_reader.cpp
  inspection.cpp
  instantiation.cpp
  intercept.cpp
  job.cpp
  late_repairs.cpp
  leftover_links.cpp
  loader.cpp
  log.cpp
  memory_hooks.cpp
  node_reader.cpp
  placement.cpp
  plan.cpp
  process.cpp
  proof.cpp
  replayer.cpp
  reporting.cpp
  rewriter.cpp
  rewrites.cpp
  settings.cpp
  sharing_hooks.cpp
  sites.cpp
  stray_code.cpp
  strays.cpp
  summary.cpp
  torch_hooks.cpp
  updates.cpp
  watches.cpp
  work_hooks.cpp)
target_link_libraries(inlane_plugin PUBLIC inlane_passes inlane_cuda_headers)
set_target_properties(inlane_plugin PROPERTIES UNITY_BUILD ${INLANE_UNITY_BUILD})
# These are slow enough to gain more from running side by side.
set_source_files_properties(intercept.cpp log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# It needs an object of its own, so that a test can have the linker stand between it and driver.cpp.
set_source_files_properties(loader.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Link-time optimisation cannot see the symbols that the assembly stubs define and use.
target_compile_options(inlane_plugin PRIVATE -fno-lto -fno-plt)

# spdlog and fmt are compiled in from their headers, so that the library needs neither at run time.
set(spdlog_definitions $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_COMPILE_DEFINITIONS>)
target_include_directories(inlane_plugin SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(inlane_plugin PRIVATE
  $<FILTER:${spdlog_definitions},EXCLUDE,FMT_SHARED> FMT_HEADER_ONLY INLANE_RELEASE="${PROJECT_VERSION}")

# It is loaded into programs with any libstdc++ or none, so it carries a hidden copy of its own.
function(inlane_add_preload target)
  set(exports ${PROJECT_SOURCE_DIR}/plugin/exports.map)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE inlane_plugin Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE ${INLANE_STATIC_RUNTIME}
    LINKER:--version-script=${exports},--exclude-libs=ALL,--gc-sections,--as-needed,-z,defs,-z,nodelete,-z,now)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

inlane_add_preload(inlane)

if(SKBUILD)
  install(TARGETS inlane LIBRARY DESTINATION inlane)
  install(FILES inlane.h DESTINATION inlane/include)
else()
  include(CMakePackageConfigHelpers)
  include(GNUInstallDirs)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/inlane)
  install(TARGETS inlane EXPORT inlane INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES inlane.h TYPE INCLUDE)
  install(EXPORT inlane NAMESPACE inlane:: FILE inlane-config.cmake DESTINATION ${package_dir})
  write_basic_package_version_file(inlane-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/inlane-config-version.cmake DESTINATION ${package_dir})
endif()
