cmake_minimum_required(VERSION 3.22)
project(inlane VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|aarch64|arm64)$")
  message(FATAL_ERROR "inlane builds for Linux on x86-64 and aarch64 only.")
endif()

option(INLANE_BUILD_TESTS "Build the tests and the stand-in driver" OFF)
option(INLANE_WERROR "Treat compiler warnings as errors" OFF)
option(INLANE_BUILD_MODULE "Build the Python module, as pip does anyway" OFF)
set(INLANE_SANITIZE "" CACHE STRING "address (with undefined behaviour and the fuzzers) or thread; needs Clang")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time goes on headers, so compiling and linting several sources at once is some three times faster.
# Names in unnamed namespaces must therefore differ within a top-level folder.
option(INLANE_UNITY_BUILD "Compile several sources at once" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -ffunction-sections -fdata-sections
                    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= $<$<BOOL:${INLANE_WERROR}>:-Werror>)
# GCC 12 reports these falsely inside std::string, std::optional and Boost's small_vector.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overflow -Wno-stringop-overread)
endif()

if(INLANE_SANITIZE)
  include(tests/variants/sanitizers.cmake)
else()
  set(INLANE_STATIC_RUNTIME -static-libstdc++ -static-libgcc)
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG QUIET)
find_package(spdlog QUIET)
find_package(nlohmann_json 3.10 QUIET)
if(NOT Boost_FOUND OR NOT spdlog_FOUND OR NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "inlane needs the headers of Boost.Graph, spdlog and nlohmann/json. On Debian or Ubuntu:\n"
                      "  apt-get install libboost-graph-dev libspdlog-dev nlohmann-json3-dev")
endif()

# A Python build brings the CUDA headers along, in the nvidia-cuda-runtime package.
if(SKBUILD OR INLANE_BUILD_MODULE)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
                  OUTPUT_VARIABLE nvidia_packages ERROR_QUIET)
endif()
find_path(INLANE_CUDA_INCLUDE_DIR cudaTypedefs.h
          HINTS ${nvidia_packages} ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda /opt/cuda
          PATH_SUFFIXES cu13/include include
          DOC "The folder that holds cuda.h")
if(NOT INLANE_CUDA_INCLUDE_DIR)
  message(FATAL_ERROR "inlane needs cuda.h and cudaTypedefs.h, from CUDA 12.4 or later. "
                      "Name their folder with -DINLANE_CUDA_INCLUDE_DIR=...")
endif()
add_library(inlane_cuda_headers INTERFACE)
target_include_directories(inlane_cuda_headers SYSTEM INTERFACE ${INLANE_CUDA_INCLUDE_DIR})

add_subdirectory(capture)
add_subdirectory(passes)
add_subdirectory(plugin)
if(SKBUILD OR INLANE_BUILD_MODULE)
  add_subdirectory(bindings)
endif()
if(INLANE_BUILD_TESTS)
  add_subdirectory(tests)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/variants)
endif()
