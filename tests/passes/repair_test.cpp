// Properties of the passes that add order, and of the searches for races, on random captures.
#include <gmock/gmock.h>

#include <algorithm>

#include "capture/graph/reachability.hpp"
#include "capture/recording/recording.hpp"
#include "passes/checks/checks.hpp"
#include "passes/checks/race_search.hpp"
#include "passes/pipeline/pipeline.hpp"
#include "passes/pipeline/verifier.hpp"
#include "passes/rewrites/scratch_stream.hpp"
#include "passes/rewrites/serialize.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

constexpr int kCases = 200;

Access word(std::uint64_t number, Direction direction) {
  return {.address = 4096 * (number + 1), .direction = direction, .exact = true};
}

Graph plain_capture(std::mt19937& random) {
  Graph graph = random_capture(random);
  for (Node& node : graph.nodes) {
    node.work.may_wait = false;
    std::ranges::for_each(node.parents, [](Edge& edge) { edge.data = {}; });
  }
  return graph;
}

// About a third of the nodes read one of two scratch buffers, each right after a stray has filled it.
Graph with_expansions(Graph graph, std::mt19937& random) {
  for (Node& node : graph.nodes) {
    if (random() % 3 == 0) {
      const std::uint64_t buffer = random() % 2;
      node.work.accesses = {word(buffer, Direction::kRead)};
      const NodeKind kind = random() % 2 == 0 ? NodeKind::kKernel : NodeKind::kMemset;
      graph.strays.push_back({.work = {.kind = kind, .accesses = {word(buffer, Direction::kWrite)}},
                              .position = node.id,
                              .declared = true});
    }
  }
  return graph;
}

Recording after_passes(Graph graph, std::string_view passes) {
  Recording recording{.before = std::move(graph)};
  run_pipeline(parse_pipeline(passes), recording);
  run_checks(recording);
  return recording;
}

void expect_order_kept(const Graph& before, const Graph& after) {
  const auto reaches = reachability(after);
  for (const Node& node : before.nodes) {
    for (const Edge& edge : node.parents) {
      EXPECT_TRUE(reaches[edge.from][node.id]);
    }
  }
}

TEST(Reachability, AgreesWithTheClosure) {
  std::mt19937 random(1);
  for (int i = 0; i < kCases; ++i) {
    const Graph graph = random_capture(random);
    const auto closure = reachability(graph);
    const Reachability order((Dag(graph)));
    for (NodeIndex a = 0; a < closure.size(); ++a) {
      for (NodeIndex b = 0; b < closure.size(); ++b) {
        ASSERT_EQ(order.reaches(a, b), a == b || closure[a][b]);
      }
    }
  }
}

TEST(ScratchStream, InEveryLegalOrderEachConsumerSeesItsOwnExpansion) {
  std::mt19937 random(2);
  for (int i = 0; i < kCases; ++i) {
    const Recording recording = after_passes(with_expansions(plain_capture(random), random), "");
    const Graph& graph = recording.result();
    ASSERT_EQ(graph.nodes.size(), recording.before.nodes.size() + graph.strays.size()) << recording.reason;
    expect_order_kept(recording.before, graph);
    EXPECT_EQ(scratch_stream(graph), std::nullopt);
    EXPECT_EQ(recording_from_json(to_json(recording)), recording);
    for (std::uint64_t seed = 0; seed < 5; ++seed) {
      std::map<std::uint64_t, NodeIndex> filled_for;
      for (const NodeIndex index : legal_order(Dag(graph), seed)) {
        const Node& node = graph.nodes[index];
        if (node.stray) {
          filled_for[node.work.accesses[0].address] = graph.strays[*node.stray].position;
        } else if (!node.work.accesses.empty()) {
          ASSERT_EQ(filled_for.at(node.work.accesses[0].address), node.id);
        }
      }
    }
  }
}

TEST(Serialize, GivesOneLegalChainThatDependsOnlyOnTheSeed) {
  std::mt19937 random(3);
  int varied = 0;
  for (int i = 0; i < kCases; ++i) {
    const Graph graph = plain_capture(random);
    const Graph chain = after_passes(graph, "serialize=1").result();
    EXPECT_EQ(width(Dag(chain)), std::min<std::size_t>(graph.nodes.size(), 1));
    expect_order_kept(graph, chain);
    EXPECT_EQ(chain, after_passes(graph, "serialize=1").result());
    EXPECT_EQ(serialize(chain, 2), std::nullopt);
    varied += chain == after_passes(graph, "serialize=2").result() ? 0 : 1;
  }
  EXPECT_GT(varied, kCases / 2);
}

TEST(Serialize, DeclinesNodesThatMayWaitForEachOther) {
  Graph graph = graph_of({{}, {}});
  graph.nodes[0].work.may_wait = graph.nodes[1].work.may_wait = true;
  EXPECT_THAT(after_passes(graph, "serialize").reason, ::testing::HasSubstr("could hang"));
}

TEST(VerifyAddedOrder, StopsLostOrderAndInventedWork) {
  const Graph before = graph_of({{}, {0}, {0}});
  EXPECT_NO_THROW(verify_added_order(before, graph_of({{}, {0}, {1}})));
  for (const Graph& after :
       {graph_of({{}, {0}, {}}), graph_of({{}, {0}, {0}, {2}}), graph_of({{}, {0, 2}, {0, 1}})}) {
    EXPECT_THROW(verify_added_order(before, after), VerifierError);
  }
}

// Each node adds to the output what it reads, and writes its own number.
std::vector<Replayed> simulate(const Graph& variant, std::span<const NodeIndex> /*only*/, unsigned times) {
  std::uint64_t shared = 0;
  std::uint64_t output = 0;
  for (const NodeIndex index : legal_order(Dag(variant), std::nullopt)) {
    for (const Access& access : variant.nodes[index].work.accesses) {
      (access.writes() ? shared : output) += access.writes() ? index + 1 : shared;
    }
  }
  return std::vector<Replayed>(times, {output, shared});
}

TEST(Races, TheCheckAndTheSearchFindAPairExactlyIfItIsUnordered) {
  std::mt19937 random(4);
  int races = 0;
  for (int i = 0; i < kCases; ++i) {
    Graph graph = plain_capture(random);
    const auto a = static_cast<NodeIndex>(random() % graph.nodes.size());
    const auto b = static_cast<NodeIndex>(random() % graph.nodes.size());
    graph.nodes[a].work.accesses = {word(0, Direction::kWrite)};
    graph.nodes[b].work.accesses = {word(0, Direction::kRead)};
    const auto reaches = reachability(graph);
    const Order expected =
        a == b || reaches[a][b] || reaches[b][a] ? Order() : Order{std::min(a, b), std::max(a, b)};
    races += expected.empty() ? 0 : 1;
    const std::vector<Finding> findings = check_races({.before = graph});
    EXPECT_EQ(findings.empty() ? Order() : findings[0].nodes, expected);
    EXPECT_EQ(search_for_race(graph, 64, 0, simulate).nodes, expected);
  }
  EXPECT_GT(races, kCases / 10);
}

}  // namespace
}  // namespace inlane::testing
