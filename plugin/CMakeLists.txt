file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(inlane_plugin OBJECT ${sources})
target_link_libraries(inlane_plugin PUBLIC inlane_passes inlane_cuda_headers)
set_target_properties(inlane_plugin PROPERTIES UNITY_BUILD ${INLANE_UNITY_BUILD})
# These are slow enough to gain more from running side by side.
set_source_files_properties(intercept/intercept.cpp system/log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# It needs an object of its own, so that a test can have the linker stand between it and driver.cpp.
set_source_files_properties(system/loader.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Link-time optimisation cannot see the symbols that the assembly stubs define and use.
target_compile_options(inlane_plugin PRIVATE -fno-lto -fno-plt)

target_compile_definitions(inlane_plugin PRIVATE INLANE_RELEASE="${PROJECT_VERSION}")

# GCC keeps libbacktrace among its own files. Only that one header is copied, since Clang cannot use the others.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(gcc ${CMAKE_CXX_COMPILER})
else()
  set(gcc gcc)
endif()
execute_process(COMMAND ${gcc} -print-file-name= OUTPUT_VARIABLE gcc_files OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(INLANE_BACKTRACE_LIBRARY NAMES libbacktrace.a HINTS ${gcc_files} CMAKE_FIND_ROOT_PATH_BOTH)
find_file(INLANE_BACKTRACE_HEADER backtrace.h HINTS ${gcc_files}/include CMAKE_FIND_ROOT_PATH_BOTH)
if(NOT INLANE_BACKTRACE_LIBRARY OR NOT INLANE_BACKTRACE_HEADER)
  message(FATAL_ERROR "inlane needs libbacktrace.a and backtrace.h. On Debian and Ubuntu they come with GCC. "
                      "Elsewhere, name them with -DINLANE_BACKTRACE_LIBRARY=... and -DINLANE_BACKTRACE_HEADER=...")
endif()
configure_file(${INLANE_BACKTRACE_HEADER} backtrace/backtrace.h COPYONLY)
target_include_directories(inlane_plugin SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/backtrace)
target_link_libraries(inlane_plugin INTERFACE ${INLANE_BACKTRACE_LIBRARY})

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
