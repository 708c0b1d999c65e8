if(NOT INLANE_SANITIZE AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()

# A sanitizer calls dlsym before it has started, so whatever serves that call is not instrumented. Optimising keeps it
# from calling instrumented copies of inline functions, and gives it the tail calls of a release.
set(plugin ${PROJECT_SOURCE_DIR}/plugin)
set_source_files_properties(${plugin}/intercept/dlsym_hook.cpp ${plugin}/system/loader.cpp
  ../plugin/programs/dlsym_preload.cpp
  TARGET_DIRECTORY inlane_plugin dlsym_preload
  PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O2" SKIP_UNITY_BUILD_INCLUSION ON)

set_target_properties(driver_costs pass_benchmark inlane_failing PROPERTIES EXCLUDE_FROM_ALL ON)

if(INLANE_SANITIZE STREQUAL "address")
  # The fuzzers and the random tests spend their time here. All else compiles twice as fast unoptimised.
  foreach(target IN ITEMS inlane_capture inlane_passes)
    target_compile_options(${target} PRIVATE -O1 -fsanitize=fuzzer-no-link)
  endforeach()
  target_compile_options(fuzz PRIVATE -O1)
elseif(INLANE_SANITIZE STREQUAL "thread")
  add_library(hidden_lock OBJECT hidden_lock.cpp)
  target_sources(standin PRIVATE $<TARGET_OBJECTS:hidden_lock>)
  target_link_options(standin PRIVATE LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock)
endif()

# The Python package as the emulated interpreter needs it.
if(INLANE_BUILD_MODULE)
  add_custom_target(python_package ALL
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/bindings/inlane inlane
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:inlane> $<TARGET_FILE:_core> inlane)
endif()

# Tells tests/support/variant.py how to run what is built here.
file(GENERATE OUTPUT ../variant.json CONTENT "{
  \"library\": \"$<TARGET_FILE:inlane>\",
  \"sanitizer\": \"${INLANE_SANITIZE}\",
  \"runtime\": \"${INLANE_SANITIZER_RUNTIME}\",
  \"emulator\": \"${CMAKE_CROSSCOMPILING_EMULATOR}\",
  \"python\": \"${Python_EXECUTABLE}\",
  \"packages\": \"${CMAKE_CURRENT_BINARY_DIR}\"
}
")
