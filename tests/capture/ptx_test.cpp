#include <elf.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>

#include "capture/kernels/ptx_image.hpp"
#include "capture/kernels/ptx_uses.hpp"

namespace inlane::ptx {
namespace {

constexpr const char* kMarked = ".param .u64 .ptr .global .align 1";
constexpr const char* kUnmarked = ".param .u64";

// A kernel whose parameters a, b and c are in %a, %b and %c.
std::string kernel_with(const std::string& body, const std::string& type = kMarked) {
  return ".version 8.7\n.target sm_90a\n.visible .entry k(" + type + " a, " + type + " b, " + type +
         " c)\n.reqntid 128\n{\n.reg .b64 %a, %b, %c, %rd<9>;\n.loc 1 7 0 // k.py:7\n"
         "ld.param.b64 %a, [a]; ld.param.b64 %b, [b]; ld.param.b64 %c, [c];\n" +
         body + "\nret;\n}\n";
}

// One letter for each word: read, write, atomic, - for none and ? for unknown.
std::string letters_of(std::string_view text) {
  const ModuleUses uses = uses_in(text);
  if (!uses.contains("k")) {
    return "not followed";
  }
  std::string letters;
  for (const ParameterUse& parameter : uses.at("k")) {
    for (const WordUse& word : parameter.words) {
      letters += std::string_view("?-rwa").at(static_cast<std::size_t>(word.use));
    }
  }
  return letters;
}

std::string marked(const std::string& body) { return letters_of(kernel_with(body)); }
std::string unmarked(const std::string& body) { return letters_of(kernel_with(body, kUnmarked)); }

TEST(Ptx, TellsReadsFromWrites) {
  EXPECT_EQ(marked("ld.global.b32 { %r1 }, [ %a + 0 ]; @!%p1 st.global.b32 [ %b + 0 ], { %r1 };"), "rw-");
  EXPECT_EQ(marked("ld.global.nc.L2::128B.v2.b32 {%r1, %r2}, [%c+-8]; st.u32 [%c], %r1;"), "--w");
  EXPECT_EQ(
      marked("prefetch.global.L2 [%a]; setp.eq.u64 %p1, %b, 0; selp.b32 %r1, 1, 0, %p1; st.u32 [%c], %r1;"),
      "--w");
}

TEST(Ptx, AnIndexIsNotWrittenByTheStoreThatItSteers) {
  EXPECT_EQ(marked("ld.global.b64 %rd1, [%a]; add.s64 %rd2, %rd1, %b; st.global.b8 [%rd2], 0;"), "rw-");
  EXPECT_EQ(marked("ld.global.b32 %r1, [%a]; mad.wide.s32 %rd2, %r1, 4, %b; st.global.b8 [%rd2], 0;"), "rw-");
}

TEST(Ptx, OnlyAnUpdateThatCannotSeeItsTurnIsAtomic) {
  EXPECT_EQ(marked("red.global.add.f32 [%a], %f1; atom.global.gpu.max.s32 %r1, [%b], 1;"), "aa-");
  EXPECT_EQ(marked("atom.global.inc.u32 %r1, [%a], 31; setp.eq.u32 %p1, %r1, 31;"), "w--");
  EXPECT_EQ(marked("atom.global.exch.b32 %r1, [%a], 0; atom.global.cas.b32 _, [%b], 0, 1;"), "ww-");
  EXPECT_EQ(marked("red.add.u32 [%a], 1; ld.u32 %r1, [%a]; red.add.u32 [%b], 1; st.u32 [%b], 0;"), "ww-");
  EXPECT_EQ(marked("atom.shared.add.u32 %r1, [%r2], 1;"), "---");
}

TEST(Ptx, TellsAnUpdateInPlaceFromAPlainWrite) {
  const auto updates_a = [](const std::string& body) {
    return uses_in(kernel_with(body)).at("k")[0].words[0].in_place;
  };
  EXPECT_FALSE(updates_a("ld.u32 %r1, [%b]; st.u32 [%a], %r1;"));
  EXPECT_FALSE(updates_a("ld.u32 %r1, [%a]; st.u32 [%b], %r1;"));
  EXPECT_TRUE(updates_a("ld.u32 %r1, [%a+4]; st.u32 [%a], %r1;"));
  EXPECT_TRUE(
      updates_a("wmma.load.c.sync.global.f32 {%f1, %f2}, [%a], %r1; wmma.mma.sync.f32 {%f3, %f4}, {%f1, %f2};"
                "wmma.store.d.sync.global.f32 [%a], {%f3, %f4}, %r1;"));
  EXPECT_TRUE(updates_a("red.add.u32 [%a], 1;"));
  EXPECT_TRUE(updates_a("atom.global.cas.b32 _, [%a], 0, 1;"));
}

TEST(Ptx, FollowsAsynchronousCopies) {
  EXPECT_EQ(marked("cp.async.cg.shared.global [ %r1 + 0 ], [ %a + 0 ], 0x10, %r2; cp.async.commit_group;"
                   "cp.async.bulk.global.shared::cta.bulk_group [%b], [%r1], 64;"
                   "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%c], [%r1], 64;"),
            "rwa");
}

TEST(Ptx, FollowsChoicesAndLoops) {
  EXPECT_EQ(marked("selp.b64 %rd1, %a, %b, %p1; st.u32 [%rd1], 0;"), "ww-");
  EXPECT_EQ(marked("mov.b64 %rd1, %a; @%p1 mov.b64 %rd1, %b; st.u32 [%rd1], 0;"), "ww-");
  EXPECT_EQ(marked("mov.b64 %rd1, %a; LOOP: ld.u32 %r1, [%rd1]; add.s64 %rd1, %rd1, 4;"
                   "@%p1 bra SKIP; mov.b64 %rd1, %c; SKIP: @%p2 bra LOOP;"),
            "r-r");
}

TEST(Ptx, ARegisterThatIsUsedAgainKeepsItsPointersApart) {
  EXPECT_EQ(marked("mov.b64 %rd1, %a; ld.u32 %r1, [%rd1]; mov.b64 %rd1, %b; st.u32 [%rd1], 0;"), "rw-");
  EXPECT_EQ(marked("mov.b64 %rd1, %a; @%p1 bra READ; mov.b64 %rd1, %b; bra.uni WRITE;"
                   "READ: ld.u32 %r1, [%rd1]; ret; WRITE: st.u32 [%rd1], 0;"),
            "rw-");
}

TEST(Ptx, AScopeHasItsOwnRegistersAndLabels) {
  EXPECT_EQ(marked("{ .reg .b64 %a; mov.b64 %a, %b; ld.u32 %r1, [%a]; } st.u32 [%a], 0;"), "wr-");
  EXPECT_EQ(
      marked("mov.b64 %rd1, %a; mov.b64 %rd5, %c; { .reg .b64 %rd<2>; mov.b64 %rd1, %b; ld.u32 %r1, [%rd5]; }"
             "st.u32 [%rd1], 0;"),
      "w-r");
  EXPECT_EQ(marked("mov.b64 %rd1, %a; { wait: @%p1 bra wait; } mov.b64 %rd1, %b;"
                   "{ wait: st.u32 [%rd1], 0; mov.b64 %rd2, %c; @%p1 bra wait; }"),
            "-w-");
}

TEST(Ptx, APointerThatEscapesIsUnknownUnlessItIsWritten) {
  EXPECT_EQ(marked("ld.u32 %r1, [%a]; st.global.b64 [%b], %a;"), "?w-");
  EXPECT_EQ(marked("st.u32 [%a], 0; st.shared.v2.b64 [%r1], {%a, %b};"), "w?-");
  EXPECT_EQ(marked("mov.b64 {%r1, %r2}, %a; st.shared.b32 [%r3], %r2;"), "?--");
  EXPECT_EQ(marked("atom.exch.b64 %rd1, [%b], %a;"), "?w-");
  EXPECT_EQ(marked("ld.u32 %r1, [%b]; novel.b64 %rd1, %a;"), "?r-");
}

TEST(Ptx, AnAddressThatCannotBeFollowedMayReachAnyArgument) {
  const std::string others = "ld.u64 %rd1, [%a]; st.u32 [%b], 0;";
  EXPECT_EQ(marked(others + "st.u32 [%rd1], 0;"), "?w?");
  EXPECT_EQ(marked(others + "ld.u32 %r1, [%rd1];"), "rw?");
  EXPECT_EQ(marked(others + "red.add.u32 [%rd1], 1;"), "?w?");
  EXPECT_EQ(marked(others + "selp.b64 %rd2, %rd1, %b, %p1; st.u32 [%rd2], 0;"), "?w?");
  EXPECT_EQ(marked(others + "st.u32 [0x7f0000000000], 0;"), "?w?");
  EXPECT_EQ(marked(others + "mov.b64 %rd2, 4096; st.u32 [%rd2], 0;"), "?w?");
  EXPECT_EQ(marked(others + "multimem.st.global.f32 [%c], %f1;"), "?w?");
  EXPECT_EQ(marked(others + "mov.b64 %rd2, counter; st.u32 [%rd2], 0; st.local.u32 [%rd1], 0;"), "rw-");
}

TEST(Ptx, APointerThatIsTakenApartIsUnknown) {
  EXPECT_EQ(
      marked("mov.b64 {%r1, %r2}, %a; shfl.sync.idx.b32 %r3|%p1, %r1, 0, 31, -1; mov.b64 %rd1, {%r3, %r2};"
             "ld.u32 %r4, [%rd1]; ld.u32 %r5, [%b];"),
      "?r?");
  EXPECT_EQ(marked("sub.s64 %rd1, %b, %a; add.s64 %rd2, %a, %rd1; st.u32 [%rd2], 0;"), "???");
  EXPECT_EQ(marked("shr.u64 %rd1, %b, 60; add.s64 %rd2, %a, %rd1; ld.u32 %r1, [%rd2];"), "r?-");
}

TEST(Ptx, OnlyALibraryFunctionIsTrustedToLeaveOtherPointersAlone) {
  const std::string call = "ld.u32 %r1, [%a]; { .param .b64 param0; st.param.b64 [param0], %b; call.uni ";
  EXPECT_EQ(marked(call + "__assertfail, (param0); }"), "r?-");
  EXPECT_EQ(marked(call + "helper, (param0); }"), "???");
}

TEST(Ptx, FindsPointersThatAreNotMarked) {
  const std::string strided = "mul.lo.s64 %rd1, %c, %rd7; add.s64 %rd2, %rd1, %a; ld.u32 %r1, [%rd2];";
  const KernelUses uses = uses_in(kernel_with(strided, kUnmarked)).at("k");
  EXPECT_EQ(uses[0].words[0], (WordUse{Use::kRead, true}));
  EXPECT_EQ(uses[2].words[0], (WordUse{Use::kNone, false}));
  EXPECT_EQ(uses_in(kernel_with(strided)).at("k")[1].words[0], (WordUse{Use::kNone, true}));

  EXPECT_EQ(unmarked("cvta.to.global.u64 %rd1, %a; add.s64 %rd2, %b, %rd1; st.global.u32 [%rd2], 0;"), "w--");
  EXPECT_EQ(unmarked("add.s64 %rd2, %b, %a; ld.u32 %r1, [%rd2];"), "?\?-");
  EXPECT_EQ(unmarked("st.u64 [%a], %b;"), "w?-");
}

TEST(Ptx, FollowsEachWordOfAStruct) {
  const std::string start = ".entry k(.param .align 8 .b8 s[32], .param .u32 n) {";
  EXPECT_EQ(letters_of(start + "ld.param.v2.u64 {%a, %b}, [s+16]; ld.param.v2.u32 {%r1, %r2}, [s];"
                               "st.u32 [%b], 0; ld.u32 %r3, [%a]; }"),
            "--rw-");
  EXPECT_EQ(letters_of(start + "mov.b64 %rd1, s; ld.param.u64 %a, [%rd1+8]; ld.u32 %r1, [%a]; }"),
            std::string(4, '?') + "-");
  EXPECT_EQ(letters_of(start + "ld.param.u64 %a, [s+32]; ld.u32 %r1, [%a]; }"), std::string(4, '?') + "-");
  EXPECT_EQ(letters_of(start + "ld.param.v2.u64 {_, %a}, [s]; ld.u32 %r1, [%a]; }"),
            std::string(4, '?') + "-");
}

TEST(Ptx, ATensorMapIsFollowedOnlyAsAParameter) {
  const std::string load =
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%r1], [%a, {%r2, %r3}], [%r4];";
  const std::string store = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%a, {%r2, %r3}], [%r1];";
  const std::string start =
      ".entry k(.param .align 64 .b8 m[128]) { mov.b64 %rd1, m; cvta.param.u64 %a, %rd1;";
  EXPECT_EQ(letters_of(start + load + "}").front(), 'r');
  EXPECT_EQ(letters_of(start + store + "}").front(), 'w');
  EXPECT_EQ(marked(load), "r??");
  EXPECT_EQ(marked(store), "???");
  EXPECT_EQ(marked("tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%rd1], %b;" + load), "???");
}

TEST(Ptx, CommentsAndStringsHoldNoInstructions) {
  EXPECT_EQ(
      marked("// st.u32 [%a], 0;\n/* st.u32 [%b], 0; } */ .pragma \"; st.u32 [%c], 0\"; ld.u32 %r1, [%c];"),
      "--r");
}

TEST(Ptx, LeavesOutOnlyTheKernelThatItCannotFollow) {
  for (const char* body : {"brx.idx %r1, targets;", "bra NOWHERE;", ".reg .v2 .b64 %v;", "#include <x>\n",
                           ".loc 1 2 3 st.u32 [%a], 0;\n", "st.u32 [%a, 0;"}) {
    const ModuleUses uses = uses_in(kernel_with(body) + ".entry other() { ret; }");
    EXPECT_EQ(uses, (ModuleUses{{"other", {}}})) << body;
  }
  EXPECT_EQ(letters_of(".entry k(.param .b8 s[4000000000]) { ret; }"), "not followed");
  EXPECT_EQ(marked(std::string(100, '{') + std::string(100, '}')), "not followed");
}

// Each register is live across each block, which would take their product.
TEST(Ptx, GivesUpOnAFlowThatIsNotLinear) {
  const auto with = [](int count) {
    std::string before;
    std::string blocks;
    std::string after;
    for (int i = 0; i < count; ++i) {
      const std::string name = "%x" + std::to_string(i);
      before.append("mov.b64 " + name + ", %a;").append("mov.b64 " + name + ", %b;");
      blocks.append("@%p1 bra L" + std::to_string(i)).append("; L" + std::to_string(i) + ":");
      after += "st.u32 [" + name + "], 0;";
    }
    return marked(before + blocks + after);
  };
  EXPECT_EQ(with(50), "-w-");
  EXPECT_EQ(with(500), "not followed");
}

TEST(Ptx, ATextThatIsCutShortGivesNothing) {
  const std::string text = kernel_with("/* x */ { L: @%p1 st.u32 [%a + 4], %r1; .pragma \"x\"; }");
  for (std::size_t size = 0; size <= text.rfind('}'); ++size) {
    EXPECT_EQ(letters_of(text.substr(0, size)), "not followed") << size;
  }
}

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string cubin_with(std::string text, const std::string& section = ".nv_debug_ptx_txt") {
  std::ranges::replace(text, '\n', '\0');
  const std::string names = section + '\0';
  Elf64_Ehdr header{};
  std::ranges::copy(std::string_view(ELFMAG "\2\1"), header.e_ident);
  header.e_machine = EM_CUDA;
  header.e_shoff = sizeof header + names.size() + text.size();
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = 2;
  return bytes_of(header) + names + text +
         bytes_of(Elf64_Shdr{0, SHT_STRTAB, 0, 0, sizeof header, names.size(), 0, 0, 0, 0}) +
         bytes_of(Elf64_Shdr{0, SHT_PROGBITS, 0, 0, sizeof header + names.size(), text.size(), 0, 0, 0, 0});
}

// Reading one byte past the image ends the process.
class GuardedImage {
 public:
  GuardedImage() { mprotect(start_ + page_, page_, PROT_NONE); }
  ~GuardedImage() { munmap(start_, 2 * page_); }
  GuardedImage(const GuardedImage&) = delete;
  GuardedImage& operator=(const GuardedImage&) = delete;

  std::string_view hold(std::string_view bytes) {
    char* start = start_ + page_ - bytes.size();
    std::ranges::copy(bytes, start);
    return {start, bytes.size()};
  }

 private:
  std::size_t page_ = static_cast<std::size_t>(getpagesize());
  char* start_ = static_cast<char*>(
      mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

TEST(PtxImage, FindsTheTextOfEachKindOfImage) {
  GuardedImage memory;
  const auto letters_at = [&](const std::string& image) {
    return letters_of(text_in(image_at(memory.hold(image).begin())));
  };
  const std::string text = kernel_with("// a comment\nst.u32 [%b], 0;");
  EXPECT_EQ(letters_at(text + '\0'), "-w-");
  EXPECT_EQ(letters_at(cubin_with(text)), "-w-");
  EXPECT_EQ(letters_at(cubin_with(text, ".nv_debug_ptx_txt.2")), "not followed");
  for (const std::string& other : {"\x50\xed\x55\xba" + text, std::string("\xb1\x43\x62\x46"),
                                   std::string("\x7fT"), std::string(ELFMAG "\1"), std::string(1, '\0')}) {
    EXPECT_EQ(letters_at(other), "not followed");
  }
}

TEST(PtxImage, StaysWithinADamagedCubin) {
  GuardedImage memory;
  const std::string cubin = cubin_with(kernel_with("st.u32 [%b], 0;"));
  for (std::size_t size = 0; size < cubin.size(); ++size) {
    EXPECT_EQ(text_in(memory.hold(cubin.substr(0, size))), "");
  }
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  int followed = 0;
  constexpr int kRounds = 3000;
  for (int round = 0; round < kRounds; ++round) {
    std::string damaged = cubin;
    const std::size_t at = random() % cubin.size();
    damaged[at] = static_cast<char>(random());
    const std::string_view image = memory.hold(damaged);
    const std::string_view text = text_in(image);
    followed += uses_in(text).empty() ? 0 : 1;
    if (at >= sizeof(Elf64_Ehdr)) {  // the driver needs the header to find the image's end, too
      EXPECT_EQ(text_in(image_at(image.begin())), text);
    }
  }
  EXPECT_GT(followed, 0);
  EXPECT_LT(followed, kRounds);
}

}  // namespace
}  // namespace inlane::ptx
