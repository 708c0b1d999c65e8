# After `cmake --install`, a program can link to inlane instead of having it preloaded.
cmake_minimum_required(VERSION 3.22)
project(fork_join LANGUAGES CXX)

find_package(inlane 0.1 REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(fork_join fork_join.cpp)
target_compile_features(fork_join PRIVATE cxx_std_17)
# inlane has to come before the driver.
target_link_libraries(fork_join PRIVATE inlane::inlane CUDA::cuda_driver ${CMAKE_DL_LIBS})
