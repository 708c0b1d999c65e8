# A toolchain file for Debian's or Ubuntu's g++-aarch64-linux-gnu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT -mbranch-protection=standard)
# Only the headers of Boost and spdlog are used, so this machine's own packages serve.
list(APPEND CMAKE_SYSTEM_PREFIX_PATH /usr/lib/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/cmake)

# The tests also need the folder that unpack_arm64 fills.
if(INLANE_ARM64_ROOT)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${INLANE_ARM64_ROOT}/emulate)
  set(Python_EXECUTABLE ${INLANE_ARM64_ROOT}/usr/bin/python)
  list(APPEND CMAKE_PREFIX_PATH ${INLANE_ARM64_ROOT}/usr)
  # Debian's pyconfig.h includes the processor's own from here.
  string(APPEND CMAKE_CXX_FLAGS_INIT " -idirafter \"${INLANE_ARM64_ROOT}/usr/include\"")
endif()
