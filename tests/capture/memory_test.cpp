#include <gmock/gmock.h>

#include <random>

#include <array>

#include "capture/kernels/arguments.hpp"
#include "capture/kernels/kernel_name.hpp"

namespace inlane::testing {
namespace {

using ::testing::ElementsAre;

constexpr std::uint64_t kBase = 0x7f0000000000;

template <class... Values>
std::vector<Access> accesses_of(const std::string& symbol, const MemoryMap& memory, const TensorMaps& maps,
                                const Values&... values) {
  const std::array<Bytes, sizeof...(Values)> arguments = {std::as_bytes(std::span(&values, 1))...};
  std::vector<Access> accesses;
  for (const Touch& touch : touches_of(*KernelCatalog().facts(symbol), arguments, memory, maps)) {
    accesses.push_back(touch.access);
  }
  return accesses;
}

auto is_access(std::uint64_t address, Direction direction, Trust trust) {
  using ::testing::Field;
  return ::testing::AllOf(Field(&Access::address, address), Field(&Access::direction, direction),
                          Field(&Access::trust, trust));
}

TEST(MemoryMap, AnAddressThatIsUsedAgainIsAnotherBuffer) {
  MemoryMap memory;
  const BlockRef first = memory.add(BufferKind::kDevice, kBase, 256);
  EXPECT_EQ(memory.find(kBase + 255), first);
  EXPECT_EQ(memory.find(kBase + 256), nullptr);
  EXPECT_EQ(memory.gone(first, kBase), nullptr);
  memory.retire(first);
  EXPECT_GT(memory.add(BufferKind::kDevice, kBase, 256)->buffer.generation, first->buffer.generation);
  EXPECT_EQ(memory.gone(first, kBase), first);
}

TEST(MemoryMap, APooledTensorOnlyGoesStaleWithItsAllocation) {
  MemoryMap memory;
  const BlockRef segment = memory.add(BufferKind::kDevice, kBase, 4096);
  const BlockRef tensor = memory.add(BufferKind::kTensor, kBase + 512, 512, true);
  EXPECT_EQ(memory.find(kBase + 600), tensor);
  memory.retire(tensor);
  EXPECT_EQ(memory.gone(tensor, kBase + 600), nullptr);
  memory.retire(segment);
  EXPECT_EQ(memory.gone(tensor, kBase + 600), segment);
}

TEST(MemoryMap, YoungTensorsBehaveLikeAnyOthers) {
  std::mt19937 random(9);
  MemoryMap quick;
  MemoryMap plain;
  constexpr std::uint64_t kSegments = 40;
  for (std::uint64_t segment = 0; segment < kSegments; ++segment) {
    quick.add(BufferKind::kDevice, kBase + 1024 * segment, 1024);
    plain.add(BufferKind::kDevice, kBase + 1024 * segment, 1024);
  }
  const auto free = [](MemoryMap& memory, std::uint64_t start) {
    memory.retire(memory.overlapping(BufferKind::kTensor, start, 1).at(0));
  };
  std::vector<std::uint64_t> live;
  for (std::uint64_t step = 0; step < 4000; ++step) {
    const std::uint64_t start = kBase + 256 * (step / 32 + random() % 8);
    if (random() % 16 == 0) {
      ASSERT_EQ(quick.resolve({.address = start}).access, plain.resolve({.address = start}).access) << step;
    } else if (std::erase(live, start) > 0) {
      free(plain, start);
      if (!quick.retire_young(start)) {
        free(quick, start);
      }
    } else {
      const bool pooled = random() % 16 == 0;
      plain.add(BufferKind::kTensor, live.emplace_back(start), 256, pooled);
      quick.add_young(start, 256, pooled);
    }
  }
}

TEST(MemoryMap, ARangeMayBeMappedAgainButNotReservedAgain) {
  MemoryMap memory;
  const BlockRef reserved = memory.add(BufferKind::kReserved, kBase, 4096);
  const BlockRef mapped = memory.add(BufferKind::kMapped, kBase, 4096);
  memory.retire(mapped);
  EXPECT_EQ(memory.gone(mapped, kBase), mapped);
  memory.add(BufferKind::kMapped, kBase, 4096);
  EXPECT_EQ(memory.gone(mapped, kBase), nullptr);
  memory.add(BufferKind::kReserved, kBase, 4096);
  EXPECT_EQ(memory.gone(mapped, kBase), reserved);
}

TEST(Arguments, ConstGivesTheDirectionAndAPlainNameGivesNone) {
  MemoryMap memory;
  memory.add(BufferKind::kDevice, kBase, 256);
  EXPECT_THAT(accesses_of("_Z4gemmPfPKfm", memory, {}, kBase, kBase + 8, std::uint64_t{7}),
              ElementsAre(is_access(kBase, Direction::kWrite, Trust::kSure),
                          is_access(kBase + 8, Direction::kRead, Trust::kSure)));
  EXPECT_THAT(accesses_of("gemm", memory, {}, kBase),
              ElementsAre(is_access(kBase, Direction::kUnknown, Trust::kSure)));
}

TEST(Arguments, HostAddressesMakeAStructDoubtful) {
  MemoryMap memory;
  memory.add(BufferKind::kDevice, kBase, 256);
  const auto trust = [&](std::uint64_t first) {
    return accesses_of("gemm", memory, {}, std::array{first, kBase}).at(0).trust;
  };
  EXPECT_EQ(trust(64), Trust::kLikely);
  EXPECT_EQ(trust(0x7ffd00001000), Trust::kDoubtful);
}

TEST(Arguments, AnOpaqueTensorMapGivesItsAddress) {
  std::array<std::uint64_t, 24> parameters{};
  parameters[8] = 12345;
  TensorMaps maps;
  EXPECT_TRUE(accesses_of("gemm", {}, maps, parameters).empty());
  maps.add(std::as_bytes(std::span(parameters).subspan(8)), kBase);
  EXPECT_THAT(accesses_of("gemm", {}, maps, parameters),
              ElementsAre(is_access(kBase, Direction::kUnknown, Trust::kSure)));
}

TEST(KernelName, DropsAllButTheName) {
  EXPECT_EQ(display_name("_ZN4dsv46expandILi32EEEvPfPKa"), "dsv4::expand<32>");
  EXPECT_EQ(plain_name("_ZN4dsv46expandILi32EEEvPfPKa"), "dsv4::expand");
  EXPECT_EQ(display_name("_ZNK5Model4stepEb"), "Model::step");
  EXPECT_EQ(display_name("_Z4stepb.localalias"), "step");
  EXPECT_EQ(display_name("f"), "f");
}

}  // namespace
}  // namespace inlane::testing
