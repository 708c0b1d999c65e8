find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)

add_executable(unit_tests
  capture/dag_test.cpp
  capture/eager_order_test.cpp
  capture/handle_map_test.cpp
  capture/memory_test.cpp
  capture/module_catalog_test.cpp
  capture/pairing_test.cpp
  capture/ptx_test.cpp
  capture/recorder_test.cpp
  capture/recording_test.cpp
  capture/remote_memory_test.cpp
  passes/join_adjacent_test.cpp
  passes/lane_model_test.cpp
  passes/link_lanes_test.cpp
  passes/memset_kernel_test.cpp
  passes/pipeline_test.cpp
  passes/repair_test.cpp
  passes/stray_test.cpp
  passes/tuning_test.cpp
  passes/verifier_test.cpp
  plugin/summary_test.cpp
  support/captures.cpp
  ../plugin/state/step_tally.cpp
  ../plugin/state/summary.cpp)
target_link_libraries(unit_tests PRIVATE inlane_passes GTest::gmock GTest::gtest_main)

add_executable(pass_benchmark benchmarks/pass_benchmark.cpp support/captures.cpp)
target_link_libraries(pass_benchmark PRIVATE inlane_passes benchmark::benchmark_main)

add_library(standin SHARED
  standin/clock.cpp
  standin/devices.cpp
  standin/executables.cpp
  standin/graphs.cpp
  standin/lookup.cpp
  standin/memory.cpp
  standin/nodes.cpp
  standin/queue.cpp
  standin/streams.cpp
  standin/updates.cpp
  standin/work.cpp)
target_include_directories(standin PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(standin PRIVATE inlane_cuda_headers ${CMAKE_DL_LIBS})
# Like the real driver, it never calls itself through a preload.
target_link_options(standin PRIVATE LINKER:-Bsymbolic)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY standin)

add_library(standin_cupti SHARED standin_cupti/cupti.cpp)
target_include_directories(standin_cupti PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(standin_cupti PRIVATE standin inlane_cuda_headers)
# Like the real library, it carries no types for a sanitizer to compare.
target_compile_options(standin_cupti PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
set_target_properties(standin_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY standin_cupti)

set_target_properties(unit_tests pass_benchmark standin PROPERTIES UNITY_BUILD ${INLANE_UNITY_BUILD})
# Optimising these takes far longer than running them.
target_compile_options(unit_tests PRIVATE -O0)

# The same library with another registry, whose passes are wrong on purpose.
inlane_add_preload(inlane_wrong plugin/programs/wrong_registry.cpp)

# The same library, any of whose own driver calls can be made to fail.
set(driver_symbol _ZN6inlane6loader13driver_symbolEPKc)
add_library(failing_driver SHARED EXCLUDE_FROM_ALL stress/failing_driver.cpp)
target_include_directories(failing_driver PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(failing_driver PRIVATE INLANE_DRIVER_SYMBOL="${driver_symbol}")
target_link_libraries(failing_driver PRIVATE inlane_cuda_headers ${CMAKE_DL_LIBS})
inlane_add_preload(inlane_failing)
target_link_libraries(inlane_failing PRIVATE failing_driver)
target_link_options(inlane_failing PRIVATE LINKER:--wrap=${driver_symbol})
set_target_properties(inlane_failing PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

# Other people's preloads.
foreach(name IN ITEMS next_preload dlsym_preload dying_preload)
  add_library(${name} SHARED plugin/programs/${name}.cpp)
  target_link_libraries(${name} PRIVATE inlane_cuda_headers ${CMAKE_DL_LIBS})
endforeach()

foreach(name IN ITEMS caller native_calls)
  add_library(${name} SHARED plugin/programs/${name}.cpp)
  target_link_libraries(${name} PRIVATE inlane_cuda_headers)
  target_compile_options(${name} PRIVATE -g)
endforeach()

# Two versions of a mock cuBLAS, each with a library that calls it.
foreach(binding IN ITEMS now lazy)
  add_library(cublas_mock_${binding} SHARED plugin/programs/mock_cublas.cpp)
  add_library(blas_user_${binding} SHARED plugin/programs/blas_user.cpp)
  target_link_libraries(blas_user_${binding} PRIVATE cublas_mock_${binding})
  target_link_options(blas_user_${binding} PRIVATE LINKER:-z,relro,-z,${binding})
  # Like the real library, they carry no types for a sanitizer to compare.
  target_compile_options(cublas_mock_${binding} PRIVATE -fno-sanitize=all)
  target_compile_options(blas_user_${binding} PRIVATE -fno-sanitize=all)
endforeach()

# The tests choose its driver with LD_LIBRARY_PATH.
add_executable(fork_join ../examples/fork_join/fork_join.cpp)
target_include_directories(fork_join PRIVATE ${PROJECT_SOURCE_DIR}/plugin)
target_link_libraries(fork_join PRIVATE standin inlane_cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(fork_join PROPERTIES SKIP_BUILD_RPATH ON)

file(READ ../bindings/inlane/_demo/mix.ptx mix_ptx)
file(CONFIGURE OUTPUT mix.ptx.inc CONTENT "R\"ptx(${mix_ptx})ptx\"\n" @ONLY)
add_executable(cycles stress/cycles.cpp)
add_executable(driver_costs benchmarks/driver_costs.cpp)
add_executable(late_capture plugin/programs/late_capture.cpp)
foreach(name IN ITEMS cycles driver_costs late_capture)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE standin inlane_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
endforeach()
