// Tells host code what the library was built for.
#include "kernels/kernels.hpp"
#include "platform/device.hpp"

dsv4::Platform dsv4::platform() { return {kPlatform, kLanes, kSharedBudget, kNativeFp8}; }
