// The rules of evidence for strays, in pairs: a capture that meets a rule, and one that just misses it.
#include <gmock/gmock.h>

#include <algorithm>

#include "capture/kernels/declarations.hpp"
#include "capture/support/error.hpp"
#include "passes/checks/checks.hpp"
#include "passes/pipeline/pipeline.hpp"
#include "passes/pipeline/registry.hpp"
#include "passes/strays/stray_ledger.hpp"
#include "passes/strays/stray_verdict.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing::strays {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

enum Name : std::uint8_t { kScratch = 1, kOther, kStage, kA, kB, kC };

Access at(std::uint64_t name, Direction direction) {
  constexpr std::uint64_t kSize = 4096;
  return {.address = kSize * name,
          .direction = direction,
          .buffer = {BufferKind::kTensor, kSize * name, kSize, name}};
}
Access in(std::uint64_t name) { return at(name, Direction::kRead); }
Access out(std::uint64_t name) { return at(name, Direction::kWrite); }
Access hidden(std::uint64_t name) { return at(name, Direction::kUnknown); }

template <class Change>
Access changed(Access access, Change change) {
  change(access);
  return access;
}
Access doubtful(std::uint64_t name) {
  return changed(hidden(name), [](Access& access) { access.trust = Trust::kDoubtful; });
}
// As a kernel's PTX shows it.
Access seen(Access access, Use use, bool in_place = false) {
  access.use = use;
  access.evidence = Evidence::kPtx;
  access.in_place = in_place;
  return access;
}
Access shifted(Access access) {
  access.address += 64;
  return access;
}

struct Program {
  Program& node(std::vector<Access> accesses) {
    Work& work = capture.launch(0);
    work.name = "gemm";
    work.accesses = std::move(accesses);
    return *this;
  }
  Program& stray(std::vector<Access> accesses, const char* name = "expand",
                 NodeKind kind = NodeKind::kKernel) {
    capture.graph.strays.push_back({.work = {.kind = kind, .name = name, .accesses = std::move(accesses)},
                                    .position = static_cast<NodeIndex>(capture.graph.nodes.size())});
    return *this;
  }
  Program& copy(Name to, Name from) { return stray({out(to), in(from)}, "", NodeKind::kMemcpy); }
  Program& memset(Name to) { return stray({out(to)}, "", NodeKind::kMemset); }
  Program& use() { return node({hidden(kScratch)}); }
  Program& project(Access source) { return stray({out(kScratch), source}).use(); }
  Program& project(Name source) { return project(in(source)); }
  template <class Value>
  Program& with(Value Stray::* member, std::type_identity_t<Value> value) {
    capture.graph.strays.back().*member = std::move(value);
    return *this;
  }
  Program& waiting_for_peers() {
    capture.graph.strays.back().work.may_wait = true;
    return *this;
  }

  [[nodiscard]] const Graph& graph() const { return capture.graph; }

  // A letter for each stray: M if it moves, r if it is refused in spite of evidence, and - if it has none.
  [[nodiscard]] std::string fates() const {
    const Timeline timeline(graph());
    std::string result;
    for (const Verdict& verdict : judge_strays(graph(), timeline)) {
      const char if_it_stays = verdict.grounds == Grounds::kNone ? '-' : 'r';
      result += verdict.moves() ? 'M' : if_it_stays;
    }
    return result;
  }

  [[nodiscard]] Finding finding(std::string_view passes = kScratchStream) const {
    Recording recording{.before = graph()};
    run_pipeline(parse_pipeline(passes), recording);
    return check_strays(recording).at(0);
  }

  Capture capture;
};

Program piece(Name source) { return Program().project(source); }
Program series() { return piece(kA).project(kB); }

TEST(StrayProof, NeedsTwoFillsFromDifferentSources) {
  EXPECT_EQ(series().fates(), "MM");
  EXPECT_EQ(piece(kA).fates(), "-");
  EXPECT_EQ(piece(kA).project(kA).fates(), "--");
  EXPECT_EQ(piece(kA).project(shifted(in(kA))).fates(), "MM");
}

TEST(StrayProof, ASourceMayBeSharedIfAnotherDiffers) {
  const auto scaled = [](Name second) {
    return Program()
        .stray({out(kScratch), in(kA), in(kC)})
        .use()
        .stray({out(kScratch), in(second), in(kC)})
        .use();
  };
  EXPECT_EQ(scaled(kB).fates(), "MM");
  EXPECT_EQ(scaled(kA).fates(), "--");
}

TEST(StrayProof, OnlyKernelsWithSourcesProveButThenEveryFillMoves) {
  Program seeds = Program().stray({out(kScratch)}).use().stray({out(kScratch)}).use();
  Program copies = Program().copy(kScratch, kA).use().copy(kScratch, kB).use().memset(kScratch).use();
  EXPECT_EQ(seeds.project(kA).fates(), "---");
  EXPECT_EQ(seeds.project(kB).fates(), "MMMM");
  EXPECT_EQ(copies.project(kA).fates(), "----");
  EXPECT_EQ(copies.project(kB).fates(), "MMMMM");
}

TEST(StrayProof, EachFillNeedsAConsumer) {
  EXPECT_EQ(piece(kA).stray({out(kScratch), in(kB)}).fates(), "--");
  EXPECT_EQ(Program().stray({out(kScratch), in(kA)}).project(kB).fates(), "--");
  EXPECT_EQ(series().stray({out(kScratch), in(kC)}).fates(), "MM-");
  for (const Access& consumer : {in(kScratch), doubtful(kScratch)}) {
    EXPECT_EQ(piece(kA).stray({out(kScratch), in(kB)}).node({consumer}).fates(), "MM");
    EXPECT_EQ(piece(kA).stray({out(kScratch), in(kB)}).node({shifted(consumer)}).fates(), "--");
  }
}

TEST(StrayProof, ANodeThatMayWriteTheBufferSpoilsIt) {
  EXPECT_EQ(series().node({in(kScratch), out(kOther)}).fates(), "MM");
  EXPECT_EQ(series().node({out(kScratch)}).fates(), "--");
  EXPECT_EQ(Program().node({out(kScratch)}).project(kA).project(kB).fates(), "--");
}

TEST(StrayProof, AStrayThatMayReadTheBufferSpoilsIt) {
  EXPECT_EQ(piece(kA).copy(kOther, kScratch).project(kB).fates(), "---");
  EXPECT_EQ(piece(kA).stray({out(kScratch), in(kScratch), in(kB)}).use().fates(), "--");
  EXPECT_EQ(piece(kA).stray({hidden(kScratch)}).project(kB).fates(), "---");
  EXPECT_EQ(piece(kA).stray({doubtful(kScratch)}).project(kB).fates(), "M-M");
}

TEST(StrayProof, AWriteThatOnlyThePtxShowsCounts) {
  EXPECT_EQ(series().node({seen(hidden(kScratch), Use::kRead)}).fates(), "MM");
  EXPECT_EQ(series().node({seen(doubtful(kScratch), Use::kWrite)}).fates(), "MM");
  for (const Access& access : {hidden(kScratch), in(kScratch), hidden(kB)}) {
    EXPECT_EQ(series().node({seen(access, Use::kWrite)}).fates(), "--");
    EXPECT_EQ(series().node({seen(access, Use::kAtomic)}).fates(), "--");
  }
}

TEST(StrayProof, AStrayWhosePtxUpdatesTheBufferSpoilsIt) {
  const auto fates = [](const Access& target) { return piece(kA).stray({target, in(kB)}).use().fates(); };
  const Access update = seen(out(kScratch), Use::kWrite, true);
  EXPECT_EQ(fates(seen(out(kScratch), Use::kWrite)), "MM");
  EXPECT_EQ(fates(update), "--");
  EXPECT_EQ(fates(changed(update, [](Access& declared) { declared.exact = true; })), "--");
}

TEST(StrayProof, AnUpdateInPlaceMayFinishAFillThatAnotherStrayBegan) {
  const std::vector update{seen(out(kScratch), Use::kAtomic, true), in(kB)};
  EXPECT_EQ(piece(kA).memset(kScratch).stray(update).use().fates(), "MMM");
  EXPECT_EQ(piece(kA).memset(kScratch).use().stray(update).use().fates(), "---");
}

TEST(StrayProof, AFeederThatAccumulatesProvesNothingUnlessItsBufferIsResetFirst) {
  for (const std::vector<Access>& update :
       {std::vector{seen(out(kStage), Use::kWrite, true)}, std::vector{out(kStage), in(kStage)}}) {
    const auto merged = [&](Program program) {
      for (const Name source : {kA, kB}) {
        std::vector accesses = update;
        accesses.push_back(in(source));
        program.stray(accesses).project(kStage);
      }
      return program.fates();
    };
    EXPECT_EQ(merged(Program()), "----");
    EXPECT_EQ(merged(Program().memset(kStage)), "MMMMM");
  }
}

TEST(StrayProof, AFeederThatAccumulatesKeepsOutTheFillsThatProveItsBuffer) {
  const auto fates = [](const std::vector<Access>& feeder) {
    return piece(kA).project(kB).stray(feeder).project(kStage).fates();
  };
  EXPECT_EQ(fates({out(kStage), in(kA)}), "MMMM");
  EXPECT_EQ(fates({out(kStage), in(kStage), in(kA)}), "rrrr");
}

TEST(StrayProof, ThePtxGivesNoGroundsAndWhatOnlyTheChecksLearnIsIgnored) {
  const auto fill = [](Name source) {
    return std::vector{seen(hidden(kScratch), Use::kWrite), seen(hidden(source), Use::kRead)};
  };
  EXPECT_EQ(Program().stray(fill(kA)).use().stray(fill(kB)).use().fates(), "--");
  for (const Evidence evidence : {Evidence::kCublas, Evidence::kSchema}) {
    Access access = seen(hidden(kScratch), Use::kWrite);
    access.evidence = evidence;
    EXPECT_EQ(series().node({access}).fates(), "MM");
  }
}

TEST(StrayProof, TheBufferMustBeOneAllocationOnTheDevice) {
  const auto again = [](Access access) {
    return changed(access, [](Access& later) { later.buffer.generation = 99; });
  };
  EXPECT_EQ(piece(kA).stray({again(out(kScratch)), in(kB)}).node({again(in(kScratch))}).fates(), "--");
  EXPECT_EQ(series().node({again(out(kScratch))}).fates(), "MM");
  const Access pinned = changed(out(kScratch), [](Access& host) { host.buffer.kind = BufferKind::kPinned; });
  EXPECT_EQ(Program().stray({pinned, in(kA)}).use().stray({pinned, in(kB)}).use().fates(), "--");
}

TEST(StrayProof, ASourceMustBeDeviceMemoryThatTheGraphDoesNotWrite) {
  EXPECT_EQ(series().node({in(kB)}).fates(), "MM");
  EXPECT_EQ(series().node({out(kB)}).fates(), "--");
  EXPECT_EQ(series().node({shifted(out(kB))}).fates(), "--");
  EXPECT_EQ(piece(kA).project(changed(in(kB), [](Access& b) { b.buffer.pooled = true; })).fates(), "--");
  EXPECT_EQ(
      piece(kA).project(changed(in(kB), [](Access& b) { b.buffer.kind = BufferKind::kPinned; })).fates(),
      "--");
}

TEST(StrayProof, AClosedKernelMayHaveWrittenASourceOnlyIfItComesFirst) {
  EXPECT_EQ(piece(kA).node({hidden(kB)}).project(kB).fates(), "--");
  EXPECT_EQ(piece(kA).node({doubtful(kB)}).project(kB).fates(), "MM");
  EXPECT_EQ(series().node({hidden(kB)}).fates(), "MM");
}

TEST(StrayProof, ReadingWhatTheGraphWroteProvesNothing) {
  EXPECT_EQ(Program().node({out(kA)}).copy(kOther, kA).fates(), "-");
  EXPECT_EQ(Program().node({out(kA)}).project(kA).fates(), "-");
}

TEST(StrayProof, SourcesAreFollowedThroughFeedersWhichMoveToo) {
  const auto staged = [](Name second) {
    return Program().copy(kStage, kA).project(kStage).copy(kStage, second).project(kStage);
  };
  EXPECT_EQ(staged(kB).memset(kOther).fates(), "MMMM-");
  EXPECT_EQ(staged(kA).fates(), "----");
  EXPECT_EQ(staged(kB).node({out(kB)}).fates(), "----");
}

TEST(StrayProof, ARunOfWritesIsOneFill) {
  EXPECT_EQ(Program().memset(kScratch).project(kA).memset(kScratch).project(kB).fates(), "MMMM");
  EXPECT_EQ(Program().memset(kScratch).project(kA).stray({out(kScratch), in(kA)}).project(kA).fates(),
            "----");
}

TEST(StrayVerdict, OneRefusalKeepsTheWholeSeriesOutAndNoOther) {
  const auto fates = [](Program program) {
    return program.stray({out(kOther), in(kA)})
        .node({in(kOther)})
        .stray({out(kOther), in(kB)})
        .node({in(kOther)})
        .fates();
  };
  EXPECT_EQ(fates(series()), "MMMM");
  EXPECT_EQ(fates(series().with(&Stray::stream, StreamKind::kOther)), "rrMM");
  EXPECT_EQ(fates(series().with(&Stray::temporary, true)), "rrMM");
  EXPECT_EQ(fates(series().with(&Stray::obstacle, "it cannot")), "rrMM");
  EXPECT_EQ(fates(series().waiting_for_peers()), "rrMM");
  EXPECT_EQ(fates(series().project(kC).with(&Stray::other_thread, true)), "rrrMM");
  EXPECT_EQ(fates(series().with(&Stray::other_thread, true)), "--MM");
}

TEST(StrayVerdict, AnExpansionMustNotAlsoResetWhatTheGraphUpdates) {
  const auto with_second_output = [] { return piece(kA).stray({out(kScratch), out(kOther), in(kB)}).use(); };
  EXPECT_EQ(with_second_output().node({in(kOther)}).fates(), "MM");
  EXPECT_EQ(with_second_output().node({out(kOther)}).fates(), "rr");
}

TEST(StrayVerdict, NothingMovesIntoAnEditedGraph) {
  Program program = series().with(&Stray::requested, true).node({});
  program.capture.graph.nodes[2].parents.clear();
  EXPECT_EQ(program.fates(), "MM");
  program.capture.graph.nodes[0].parents.push_back({2});
  EXPECT_EQ(program.fates(), "rr");
}

TEST(StrayVerdict, ProofFromOtherCapturesLiftsNoCaution) {
  EXPECT_EQ(piece(kA).with(&Stray::proven, true).fates(), "M");
  EXPECT_EQ(Program().stray({out(kScratch), in(kA)}).with(&Stray::proven, true).node({in(kB)}).fates(), "-");
  EXPECT_EQ(piece(kA).with(&Stray::proven, true).waiting_for_peers().fates(), "r");
}

TEST(StrayVerdict, TheUsersWordLiftsCautionsButNoObstacle) {
  for (const auto word : {&Stray::requested, &Stray::declared}) {
    Program program = piece(kA).with(word, true).with(&Stray::stream, StreamKind::kOther).waiting_for_peers();
    EXPECT_EQ(program.fates(), "M");
    EXPECT_EQ(program.with(&Stray::obstacle, "it cannot").fates(), "r");
  }
  EXPECT_EQ(piece(kA).with(&Stray::other_thread, true).with(&Stray::declared, true).fates(), "M");
  EXPECT_EQ(piece(kA).with(&Stray::other_thread, true).with(&Stray::requested, true).fates(), "-");
}

TEST(StrayVerdict, ADeclaredBufferNeedsAConsumerOnlyOnAnotherStream) {
  const Access declared = changed(out(kScratch), [](Access& access) { access.scratch = true; });
  Program program = Program().stray({declared});
  EXPECT_EQ(program.fates(), "M");
  EXPECT_EQ(program.with(&Stray::stream, StreamKind::kOther).fates(), "-");
  EXPECT_EQ(program.use().fates(), "M");
}

TEST(StrayVerdict, OneRequestMovesFeedersAndTheRestOfTheSeries) {
  EXPECT_EQ(Program()
                .copy(kStage, kA)
                .with(&Stray::temporary, true)
                .project(kStage)
                .with(&Stray::requested, true)
                .fates(),
            "MM");
  EXPECT_EQ(Program().memset(kScratch).use().project(kA).with(&Stray::requested, true).fates(), "MM");
  // The graph updates this buffer, so the memset is no fill.
  EXPECT_EQ(
      Program().memset(kScratch).node({out(kScratch)}).project(kA).with(&Stray::requested, true).fates(),
      "-M");
}

TEST(StrayVerdict, ALongCaptureTakesNoQuadraticTime) {
  constexpr std::uint64_t kStrays = 1U << 14U;
  Program program;
  for (std::uint64_t i = 0; i < kStrays; ++i) {
    program.stray({out(kScratch), in(kC), changed(in(100 + i), [](Access& source) { source.bytes = 4; })})
        .use();
  }
  EXPECT_EQ(program.fates(), std::string(kStrays, 'M'));
}

TEST(StrayFinding, IsCertainOnlyOnProofOrTheUsersWord) {
  EXPECT_FALSE(piece(kA).project(kA).finding().certain);
  EXPECT_TRUE(series().finding().certain);
  EXPECT_FALSE(piece(kA).with(&Stray::proven, true).finding().certain);
  EXPECT_FALSE(series().with(&Stray::stream, StreamKind::kOther).finding().certain);
  EXPECT_TRUE(piece(kA).with(&Stray::requested, true).finding().certain);
  EXPECT_FALSE(piece(kA).with(&Stray::held_back, true).finding().certain);
}

TEST(StrayFinding, NamesTheOptionOnlyIfItWouldHelp) {
  const auto option = HasSubstr("--repair 'stray-work:expand'");
  EXPECT_THAT(piece(kA).finding().fix, option);
  EXPECT_THAT(series().with(&Stray::temporary, true).finding().fix, option);
  EXPECT_THAT(series().finding().fix, Not(option));
  EXPECT_THAT(series().finding("none").fix, AllOf(Not(option), HasSubstr("scratch-stream is off")));
  const auto blocked = AllOf(Not(HasSubstr("--repair")), HasSubstr("it cannot"));
  EXPECT_THAT(piece(kA).with(&Stray::obstacle, "it cannot").finding().fix, blocked);
  EXPECT_THAT(piece(kA).project(kA).with(&Stray::obstacle, "it cannot").finding().fix, blocked);
}

TEST(StrayFinding, QuotesTheKeyForAShellAndAList) {
  const Program program = Program().stray({out(kScratch)}, "it's,odd");
  EXPECT_THAT(program.finding().fix, HasSubstr(R"(--repair 'stray-work:it'\''s?odd')"));
  const auto names = [&](std::string pattern) {
    return is_requested(program.graph().strays[0].work, std::vector{std::move(pattern)});
  };
  EXPECT_TRUE(names("stray-work:it's?odd"));
  EXPECT_TRUE(names("stray-work"));
  EXPECT_FALSE(names("stray-work:it"));
}

TEST(StrayFinding, TellsEveryRankToDoTheSame) {
  EXPECT_THAT(series().finding().fix, Not(HasSubstr("every rank")));
  EXPECT_THAT(series().waiting_for_peers().finding().fix, HasSubstr("every rank"));
  EXPECT_THAT(series().waiting_for_peers().with(&Stray::requested, true).finding().fix,
              AllOf(HasSubstr("Added it"), HasSubstr("every rank")));
}

TEST(StrayFiles, KeepProofAndRequests) {
  const Recording recording{.before = piece(kA)
                                          .with(&Stray::proven, true)
                                          .stray({seen(out(kScratch), Use::kWrite, true)})
                                          .with(&Stray::requested, true)
                                          .graph()};
  EXPECT_EQ(recording_from_json(to_json(recording)), recording);
  const SettingsFile settings = settings_from_json(R"({"repair": ["a"], "suppress": ["b"]})");
  EXPECT_THAT(settings.repair, ElementsAre("a"));
  EXPECT_THAT(settings.suppress, ElementsAre("b"));
  EXPECT_THROW(settings_from_json(R"({"repair": "a"})"), InputError);
}

class Ledger : public ::testing::Test {
 protected:
  std::vector<StrayLedger::CaptureId> add(StrayLedger::CaptureId id, const Program& program) {
    return ledger.add(id, program.graph());
  }

  void launch() {
    const std::vector<Access> no_writes;
    ledger.note_graph_launch(&no_writes);
  }

  StrayLedger ledger;
};

TEST_F(Ledger, AFillWaitsForOneFromAnotherSource) {
  EXPECT_FALSE(ledger.is_watching());
  EXPECT_THAT(add(1, piece(kA)), IsEmpty());
  EXPECT_THAT(add(2, piece(kA)), IsEmpty());
  EXPECT_THAT(add(3, Program().copy(kScratch, kB).use()), IsEmpty());
  EXPECT_TRUE(ledger.may_be_proven(1) && ledger.is_watching());
  EXPECT_THAT(ledger.proven(1), IsEmpty());
  EXPECT_THAT(add(4, piece(kB)), ElementsAre(1, 2, 3));
  for (const StrayLedger::CaptureId id : {1U, 2U, 3U, 4U}) {
    EXPECT_THAT(ledger.proven(id), ElementsAre(true));
  }
  EXPECT_FALSE(ledger.may_be_proven(1));
}

TEST_F(Ledger, OnlyAConsumedFillOfAnUnspoiledBufferWaits) {
  add(1, Program().stray({out(kScratch), in(kA)}));
  add(2, piece(kA).node({out(kScratch)}));
  EXPECT_FALSE(ledger.is_watching());
}

TEST_F(Ledger, ProvesPiecesAndFullGraphsInEitherOrder) {
  for (const StrayLedger::CaptureId full : {0U, 1U, 60U}) {
    ledger = {};
    for (StrayLedger::CaptureId id = 0; id <= 60; ++id) {
      add(id, id == full ? series() : Program().project(in(100 + id)));
      ledger.note_eager_work(std::vector{hidden(kOther), doubtful(kScratch)});
    }
    for (StrayLedger::CaptureId id = 0; id <= 60; ++id) {
      EXPECT_EQ(ledger.proven(id), std::vector<bool>(id == full ? 2 : 1, true));
    }
  }
}

TEST_F(Ledger, AProvenBufferStaysProvenForCapturesThatDoNotSpoilIt) {
  add(1, series());
  ledger.note_eager_work(std::vector{in(kScratch)});
  launch();
  add(2, piece(kA).node({out(kScratch)}));
  add(3, Program().memset(kOther).copy(kStage, kA).project(kStage));
  EXPECT_THAT(ledger.proven(2), IsEmpty());
  EXPECT_THAT(ledger.proven(3), ElementsAre(false, true, true));
}

TEST_F(Ledger, AProofEndsWithTheLastCaptureThatFillsItsBuffer) {
  add(1, series());
  add(2, piece(kA));
  ledger.forget(1);
  add(3, Program().memset(kScratch).use());
  EXPECT_THAT(ledger.proven(3), ElementsAre(true));
  ledger.forget(2);
  ledger.forget(3);
  add(4, Program().memset(kScratch).use());
  EXPECT_THAT(ledger.proven(4), IsEmpty());
}

TEST_F(Ledger, ProofFromTwoCapturesIsWithdrawnIfTheProgramWritesTheBuffer) {
  const auto survives = [&](std::initializer_list<std::vector<Access>> calls) {
    ledger = {};
    add(1, piece(kA));
    add(2, piece(kB));
    launch();
    for (const std::vector<Access>& call : calls) {
      ledger.note_eager_work(call);
    }
    launch();
    EXPECT_EQ(ledger.is_withdrawn(2), ledger.proven(1).empty());
    EXPECT_EQ(ledger.is_withdrawn(2), !ledger.is_watching());
    return !ledger.is_withdrawn(1);
  };
  const std::vector expand_a{out(kScratch), in(kA)};
  const std::vector expand_b{in(kB), out(kScratch)};
  const std::vector closed{hidden(kScratch)};
  EXPECT_TRUE(survives({expand_a, closed, expand_b, closed}));
  EXPECT_FALSE(survives({expand_a, closed, expand_b}));
  EXPECT_FALSE(survives({expand_a, closed, expand_b, {seen(hidden(kScratch), Use::kWrite)}}));
  EXPECT_FALSE(survives({expand_b, {in(kScratch)}}));
  EXPECT_FALSE(survives({expand_a, closed, expand_b, closed, closed}));
  EXPECT_TRUE(survives({{in(kScratch)}, {shifted(out(kScratch))}, {out(kA)}}));
  EXPECT_FALSE(survives({{doubtful(kScratch)}}));
  EXPECT_FALSE(survives({{out(kScratch), in(kC)}}));
  EXPECT_FALSE(survives({{out(kScratch)}}));
  EXPECT_FALSE(survives({{hidden(kScratch)}}));
}

TEST_F(Ledger, ProofFromTwoCapturesIsWithdrawnIfALaunchedGraphMayWriteTheBuffer) {
  const auto survives = [&](const Work& work, bool had_strays) {
    ledger = {};
    add(1, piece(kA));
    add(2, piece(kB));
    const Graph body{.nodes = {{0, work, {}, {}}}};
    const Graph graph{.nodes = {{0, {.kind = NodeKind::kChildGraph}, {}, {body}}}};
    const auto writes =
        possible_writes(graph, (had_strays ? piece(kC) : Program().memset(kOther)).graph().strays);
    ledger.note_graph_launch(writes ? &*writes : nullptr);
    return !ledger.is_withdrawn(1);
  };
  EXPECT_TRUE(survives({.accesses = {in(kScratch), doubtful(kScratch), out(kA)}}, false));
  EXPECT_TRUE(survives({.accesses = {hidden(kScratch)}}, true));
  EXPECT_FALSE(survives({.accesses = {hidden(kScratch)}}, false));
  EXPECT_FALSE(survives({.accesses = {out(kScratch)}}, true));
  EXPECT_FALSE(survives({.accesses = {seen(hidden(kScratch), Use::kWrite)}}, true));
  EXPECT_FALSE(survives({.kind = NodeKind::kConditional}, true));
}

TEST_F(Ledger, ProofFromTwoCapturesIsWithdrawnIfOneIsDropped) {
  for (const bool launched : {false, true}) {
    ledger = {};
    add(1, piece(kA));
    add(2, piece(kB));
    if (launched) {
      launch();
    }
    ledger.forget(1);
    launch();
    EXPECT_TRUE(ledger.is_withdrawn(2));
  }
}

TEST_F(Ledger, AKernelMayWriteAllThatLiesBehindItsPointerInATensor) {
  const auto view = [](Name source) {
    return Program().stray({shifted(out(kScratch)), in(source)}).node({shifted(in(kScratch))});
  };
  add(1, view(kA));
  add(2, view(kB));
  ledger.note_eager_work(std::vector{changed(out(kScratch), [](Access& copy) { copy.bytes = 64; })});
  EXPECT_FALSE(ledger.is_withdrawn(1));
  ledger.note_eager_work(std::vector{out(kScratch)});
  EXPECT_TRUE(ledger.is_withdrawn(1));
}

TEST_F(Ledger, OneCapturesProofAndTheUsersWordAreNeverWithdrawn) {
  const auto survives = [&](const Program& third) {
    ledger = {};
    add(1, piece(kA));
    add(2, piece(kB));
    add(3, third);
    add(4, Program().node({out(kScratch)}));
    return !ledger.is_withdrawn(1);
  };
  EXPECT_FALSE(survives(piece(kC)));
  EXPECT_TRUE(survives(series()));
  EXPECT_FALSE(ledger.is_watching());
  EXPECT_TRUE(survives(piece(kC).with(&Stray::requested, true)));
}

TEST_F(Ledger, AWaitEndsOnceTheFillMayHaveServedItsPurpose) {
  const auto still_proves = [&](auto between) {
    ledger = {};
    add(1, piece(kA));
    between();
    const bool waits = ledger.may_be_proven(1);
    EXPECT_EQ(ledger.is_watching(), waits);
    EXPECT_EQ(add(3, piece(kB)).empty(), !waits);
    return !ledger.proven(3).empty();
  };
  EXPECT_TRUE(still_proves([&] { ledger.note_eager_work(std::vector{in(kA), out(kOther)}); }));
  EXPECT_FALSE(still_proves([&] { ledger.note_eager_work(std::vector{hidden(kScratch)}); }));
  EXPECT_TRUE(still_proves([&] { add(2, Program().node({in(kScratch)})); }));
  EXPECT_FALSE(still_proves([&] { add(2, Program().node({out(kScratch)})); }));
  EXPECT_FALSE(still_proves([&] { add(2, Program().copy(kOther, kScratch)); }));
  EXPECT_TRUE(still_proves([&] { ledger.forget(2); }));
  EXPECT_FALSE(still_proves([&] { ledger.forget(1); }));
  EXPECT_FALSE(still_proves([&] { launch(); }));
}

TEST_F(Ledger, ACaptureWaitsForEachOfItsBuffers) {
  const auto other = [](Program program, Name source) {
    return program.stray({out(kOther), in(source)}).node({in(kOther)});
  };
  add(1, other(piece(kA), kA));
  EXPECT_THAT(add(2, piece(kB)), ElementsAre(1));
  EXPECT_THAT(ledger.proven(1), ElementsAre(true, false));
  EXPECT_TRUE(ledger.may_be_proven(1));
  EXPECT_THAT(add(3, other({}, kB)), ElementsAre(1));
  EXPECT_THAT(ledger.proven(1), ElementsAre(true, true));
}

TEST_F(Ledger, AnExpansionInSeveralLaunchesIsProvenAsAWhole) {
  const auto in_halves = [](Name source, const char* second_kernel) {
    return Program()
        .stray({out(kScratch), in(source)})
        .stray({shifted(out(kScratch)), shifted(in(source))}, second_kernel)
        .use();
  };
  add(1, in_halves(kA, "expand"));
  add(2, in_halves(kB, "initialise"));
  EXPECT_THAT(ledger.proven(1), ElementsAre(true, true));
  EXPECT_THAT(ledger.proven(2), ElementsAre(true, false));
}

}  // namespace
}  // namespace inlane::testing::strays
