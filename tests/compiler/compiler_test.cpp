#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

#include "compiler/arena.hpp"
#include "compiler/compile.hpp"
#include "compiler/input_power.hpp"
#include "compiler/rules.hpp"
#include "cpu/cpu_device.hpp"
#include "ir/constant_values.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"
#include "ir/print.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;

/// Runs `transform` on random graphs, and checks that the interpreter cannot tell.
template <class Transform>
void expect_same_results(const Transform& transform) {
  for (int seed = 0; seed < 100; ++seed) {
    test::Random random(seed);
    const Value graph = test::random_graph(random);
    ir::StepInputs inputs = test::random_sequences(random, {3, 2});
    inputs.output_indices = {2, 4};
    ASSERT_TRUE(test::same_bits(interpret(transform(graph), inputs), interpret(graph, inputs)))
        << print(graph);
  }
}

std::int64_t count_of(Op op, const Value& graph) {
  return std::ranges::count(topological_order(graph), op, &ir::Node::op);
}

TEST(Rules, EachFiresAndNoneChangesABit) {
  std::vector<Rule> so_far;
  for (const std::vector<Rule>& stage : rule_stages()) {
    for (const Rule& rule : stage) {
      // Earlier rules prepare what later ones match, and the first to break a result is the one named.
      SCOPED_TRACE(rule.name);
      so_far.push_back(rule);
      RuleCounts counts;
      expect_same_results([&](Value graph) {
        for (const Rule& each : so_far) graph = rewrite(graph, {&each, 1}, counts);
        return graph;
      });
      EXPECT_GT(counts[rule.name], 0);
    }
  }
}

TEST(Optimize, ChangesNoBit) {
  RuleCounts counts;
  expect_same_results([&](const Value& graph) { return optimize(graph, counts); });
}

TEST(Optimize, MergesRepeatedCodeAndDropsDeadCode) {
  const auto wave = [] {
    return sin(to_float(input(ir::Input::positions)) * (ir::scalar(2) + ir::scalar(3)));
  };
  RuleCounts counts;
  EXPECT_EQ(print(optimize(wave() + wave(), counts)),
            "%0 = positions() : tokens x 1\n"
            "%1 = constant[F32]() : 1 x 1\n"
            "%2 = region[to_float multiply sin add](%0, %1) : tokens x 1\n");
  EXPECT_GT(counts["repeated-code"], 0);
}

TEST(Optimize, KeepsAProductThatIsUsedTwice) {
  test::Random random(1);
  const Value x = gather(test::random_matrix(random, 4, 4), input(ir::Input::token_ids));
  const Value product = linear(x, test::random_matrix(random, 4, 4));
  RuleCounts counts;
  EXPECT_EQ(count_of(Op::linear, optimize(activate(Activation::relu, product) + product, counts)), 1);
}

/// Every other run of `run` rows, from run number `first`.
Value every_other(const Value& matrix, std::int64_t run, std::int64_t first) {
  std::vector<Value> runs;
  for (std::int64_t row = first * run; row < matrix->shape.rows.count; row += 2 * run)
    runs.push_back(submatrix(matrix, {row, row + run}, {0, matrix->shape.columns}));
  return stack(runs);
}

/// The first sum of a graph that is split over the ranks.
std::vector<float> interpret_split(const Value& graph, int ranks, const ir::StepInputs& inputs) {
  std::vector<Value> parts;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<Value> nodes = topological_order(split_tensors(graph, rank, ranks));
    parts.push_back((*std::ranges::find(nodes, Op::exchange, &ir::Node::op))->inputs[0]);
  }
  return interpret(std::accumulate(parts.begin() + 1, parts.end(), parts[0]), inputs);
}

class StackedWeights : public testing::Test {
 public:
  test::Random random{1};
  const Value x = gather(test::random_matrix(random, 8, 6), input(ir::Input::positions));
  const Value matrix = test::random_matrix(random, 60, 6);
  const Value even = linear(x, every_other(matrix, 5, 0));
  const Value odd = linear(x, every_other(matrix, 5, 1));
  const ir::StepInputs inputs = test::random_sequences(random, {3, 2});
};

TEST_F(StackedWeights, AreJoinedAndGatedLikeConstants) {
  const Value plain = linear(x, test::random_matrix(random, 30, 6));
  for (const Value& graph : {sin(even) * odd * plain, activate(Activation::silu, even) * odd}) {
    RuleCounts counts;
    const Value optimized = optimize(graph, counts);
    EXPECT_EQ(count_of(Op::linear, optimized), 1);
    EXPECT_EQ(count_of(Op::stack, optimized), 1);
    EXPECT_TRUE(test::same_bits(interpret(optimized, inputs), interpret(graph, inputs)));
  }
}

TEST_F(StackedWeights, AreSplitOverRanksWithinTheirParts) {
  const Value summed = linear(sin(even) * odd, every_other(test::random_matrix(random, 12, 30), 2, 0));
  const Value graph = linear(summed, test::random_matrix(random, 9, 6));
  EXPECT_TRUE(test::all_close(interpret_split(graph, 4, inputs), interpret(summed, inputs), 1e-6F));
}

TEST(ScaleHeads, MultipliesEachHeadByItsFactor) {
  const Value x = ir::constant({1, 2, 3, 4, 5, 6, 7, 8}, 2);
  EXPECT_THAT(interpret(scale_heads(x, ir::constant({1, 10, 0, -1}, 2))),
              testing::ElementsAre(1, 2, 30, 40, 0, 0, -7, -8));
  EXPECT_THAT(test::error_of([&] { scale_heads(x, slice(x, {0, 3})); }),
              testing::HasSubstr("a factor for every head"));
}

TEST(ScaleHeads, IsSplitOverRanksWithItsAttention) {
  test::Random random(2);
  const Value x = gather(test::random_matrix(random, 8, 5), input(ir::Input::positions));
  const auto project = [&](const Value& from, int outputs) {
    return linear(from, test::random_matrix(random, outputs, from->shape.columns));
  };
  const Value mixed = attention(project(x, 24), project(x, 8), project(x, 8), {.head_size = 4});
  const Value summed = project(scale_heads(mixed, activate(Activation::sigmoid, project(x, 6))), 5);
  const ir::StepInputs inputs = test::random_sequences(random, {3, 2});
  for (const int ranks : {2, 3, 4}) {
    EXPECT_TRUE(test::all_close(interpret_split(project(summed, 9), ranks, inputs), interpret(summed, inputs),
                                1e-6F));
  }
}

TEST(Signature, ListsWhatAGraphReadsGivesAndKeepsAndOnlyThatIsLaidOut) {
  test::Random random(1);
  const Value x = gather(test::random_matrix(random, 4, 4), input(ir::Input::token_ids));
  const Value mixed = attention(x, x, x * to_float(input(ir::Input::long_flags)), {.head_size = 4});
  const Value graph = mixed + gather(test::random_matrix(random, 4, 4), input(ir::Input::token_ids));
  const ir::Signature signature(graph);
  EXPECT_THAT(signature.inputs, testing::ElementsAre(ir::Input::token_ids, ir::Input::long_flags));
  EXPECT_THAT(signature.outputs, testing::ElementsAre(graph));
  EXPECT_THAT(signature.states, testing::ElementsAre(mixed));
  EXPECT_THAT(compile(graph, cpu::CpuDevice({.threads = 1}), {}).inputs.lists,
              testing::ElementsAre(testing::Key(ir::Input::token_ids), testing::Key(ir::Input::long_flags)));
}

class Family : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Compile, Family,
                         testing::Values("llama", "mistral", "qwen3", "gemma3_text", "phi3", "smollm3",
                                         "granite"));

TEST_P(Family, ALayerIsFourProductsAndTheLastRunsOnlyForOutputs) {
  const test::TemporaryFolder folder;
  test::write_tiny_llama(folder.path(), GetParam());
  const cpu::CpuDevice device({.threads = 1});
  const Plan plan = compile(test::load_graph(folder.path()), device, {.max_tokens = 64, .max_outputs = 4});
  std::string products;
  std::int64_t unplanned_bytes = 0;
  for (const device::Kernel& kernel : plan.kernels) {
    unplanned_bytes += device::StepSize{64, 4}.count(kernel.rows) * kernel.out.stride * 4;
    const auto* linear = std::get_if<device::Linear>(&kernel.operation);
    if (linear == nullptr) continue;
    products += describe(ir::Shape{kernel.rows, kernel.out.columns}) +
                (linear->weight.format.gated ? " gated" : "") + (linear->residual ? " residual" : "") +
                (linear->screen ? " screened" : "") + "; ";
  }
  // Gemma norms a block's result before it adds it.
  const std::string added = GetParam() == "gemma3_text" ? "x 42" : "x 42 residual";
  EXPECT_EQ(products,
            fmt::format("tokens x 100; tokens {0}; tokens x 75 gated; tokens {0}; "
                        "tokens x 100; outputs {0}; outputs x 75 gated; outputs {0}; outputs x 97 screened; ",
                        added));
  EXPECT_LT(plan.arena_bytes, unplanned_bytes / 2);
}

TEST(Quantization, GivesMoreBitsToTablesTheProjectionAndTheOutermostDownProjections) {
  test::Random random(1);
  const auto matrix = [&](int rows) { return test::random_matrix(random, rows, 4); };
  Value x = gather(matrix(9), input(ir::Input::token_ids)) + gather(matrix(9), input(ir::Input::positions));
  for (int layer = 0; layer < 8; ++layer)
    x = linear(activate(Activation::relu, linear(x, matrix(4))), matrix(4));
  const Value logits = linear(x, matrix(9));
  const auto widths = [&](int bits) {
    std::string text;
    for (const device::WeightSource& source :
         compile(logits, cpu::CpuDevice({.threads = 1}), {.weight_bits = bits}).weights)
      text += source.matrix.format.screen ? "s" : std::to_string(source.matrix.format.coding.bits);
    return text;
  };
  EXPECT_EQ(widths(4), "8046444444444444466");
  EXPECT_EQ(widths(8), "8088888888888888888");
  EXPECT_EQ(widths(0), "0000000000000000000");
}

TEST(InputPower, FollowsNormsProductsAndGates) {
  const Value x = gather(ir::constant({5, 7}), input(ir::Input::token_ids));
  const Value normed = x / sqrt(row_sum(x * x)) * ir::constant({2, 3}) + ir::constant({0, 1});
  const Value gate = linear(normed, ir::constant({1, 0, 1, 1}, 2));
  const Value gated = activate(Activation::silu, gate) * linear(normed, ir::constant({0, 2, 3, 0}, 2));
  ThreadPool pool(2);
  RuleCounts counts;
  EXPECT_THAT(PowerEstimator().estimate(optimize(normed, counts), pool, [](const ir::Constant&) {}),
              testing::ElementsAre(4, 10));
  EXPECT_THAT(PowerEstimator().estimate(optimize(gated, counts), pool, [](const ir::Constant&) {}),
              testing::ElementsAre(4 * 40, 14 * 36));
}

RC_GTEST_PROP(Arena, ValuesThatLiveTogetherNeverOverlap,
              (const std::vector<std::pair<std::uint8_t, std::uint8_t>>& draws)) {
  std::vector<Lifetime> values;
  values.reserve(draws.size());
  for (const auto& [bytes, length] : draws)
    values.push_back({bytes + 1, values.size(), values.size() + length % 8});
  const ArenaLayout layout = plan_arena(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    RC_ASSERT(layout.offsets[i] + values[i].bytes <= layout.bytes);
    for (std::size_t j = i + 1; j < values.size() && values[j].first <= values[i].last; ++j) {
      RC_ASSERT(layout.offsets[i] + values[i].bytes <= layout.offsets[j] ||
                layout.offsets[j] + values[j].bytes <= layout.offsets[i]);
    }
  }
}

TEST(Arena, AChainNeedsRoomForTwoValues) {
  EXPECT_EQ(plan_arena(std::vector<Lifetime>{{64, 0, 1}, {64, 1, 2}, {64, 2, 3}, {64, 3, 3}}).bytes, 128);
}

}  // namespace
}  // namespace pestle::compiler
