# Instruments everything for INLANE_SANITIZE. The runtime is a shared library, so that Python can preload it.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "INLANE_SANITIZE needs Clang. Name it with -DCMAKE_CXX_COMPILER=...")
elseif(INLANE_SANITIZE STREQUAL "address")
  set(sanitizers address,undefined,float-cast-overflow)
  set(runtime asan)
  add_compile_options(-fno-sanitize-recover=all)
elseif(INLANE_SANITIZE STREQUAL "thread")
  set(sanitizers thread)
  set(runtime tsan)
else()
  message(FATAL_ERROR "INLANE_SANITIZE must be address or thread.")
endif()

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -fsanitize=${sanitizers} -shared-libsan "-###" -x c++ /dev/null
                ERROR_VARIABLE commands)
string(REGEX MATCH "[^\"]*/libclang_rt\\.${runtime}[^\"/]*\\.so" INLANE_SANITIZER_RUNTIME "${commands}")
if(NOT EXISTS "${INLANE_SANITIZER_RUNTIME}")
  message(FATAL_ERROR "Clang's sanitizer runtimes are missing. On Debian or Ubuntu they are in libclang-rt-*-dev.")
endif()
cmake_path(GET INLANE_SANITIZER_RUNTIME PARENT_PATH runtime_folder)

add_compile_options(-fsanitize=${sanitizers} -fno-omit-frame-pointer)
add_compile_options(-Wno-deprecated-declarations) # libstdc++ 12 calls its own, in stable_sort
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${sanitizers} -shared-libsan LINKER:-rpath,${runtime_folder})
