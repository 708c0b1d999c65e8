#include "capture/memory/remote_memory.hpp"

#include <gtest/gtest.h>

#include "capture/kernels/collectives.hpp"

namespace inlane {
namespace {

TEST(RemoteMemory, ARangeIsSharedUntilItIsFreed) {
  RemoteMemory memory;
  memory.share_range(100, 10);
  EXPECT_FALSE(memory.ranges().contains(99));
  EXPECT_TRUE(memory.ranges().contains(100));
  EXPECT_TRUE(memory.ranges().contains(109));
  EXPECT_FALSE(memory.ranges().contains(110));
  memory.unmap(100, 1);
  EXPECT_TRUE(memory.ranges().empty());
}

TEST(RemoteMemory, AnAllocationMayBeSharedBeforeOrAfterItIsMapped) {
  RemoteMemory memory;
  memory.share(1);
  memory.map(100, 10, 1);
  memory.map(200, 10, 2);
  EXPECT_TRUE(memory.ranges().contains(100));
  EXPECT_FALSE(memory.ranges().contains(200));
  memory.share(2);
  EXPECT_TRUE(memory.ranges().contains(200));
}

TEST(RemoteMemory, AReusedHandleInheritsNothing) {
  RemoteMemory memory;
  memory.map(100, 10, 1);
  memory.release(1);
  memory.share(1);
  memory.map(200, 10, 1);
  memory.release(1);
  memory.map(300, 10, 1);
  EXPECT_FALSE(memory.ranges().contains(100));
  EXPECT_TRUE(memory.ranges().contains(200));
  EXPECT_FALSE(memory.ranges().contains(300));
}

TEST(Collectives, AreKnownByTheirSymbols) {
  EXPECT_TRUE(
      is_collective("_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE"));
  EXPECT_TRUE(is_collective("_ZN6sglang26cross_device_reduce_1stageI6__halfLi8EEEvPNS_8RankDataE"));
  EXPECT_TRUE(is_collective("_ZN7deep_ep12internode_ll8dispatchILb1ELb0ELi7168EEEvPv"));
  EXPECT_FALSE(is_collective("_ZN2at6native13reduce_kernelILi512ELi1EEEvT1_"));
  EXPECT_FALSE(is_collective("vectorized_gather_kernel"));
}

}  // namespace
}  // namespace inlane
