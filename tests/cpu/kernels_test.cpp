// Compiled graphs against the interpreter, and every instruction set against the portable one.
#include <cmath>
#include <map>
#include <numeric>

#include "compiler/compile.hpp"
#include "cpu/row_kernels.hpp"
#include "engine/executor.hpp"
#include "engine/scheduler.hpp"
#include "ir/ops.hpp"
#include "ir/ops/recurrence.hpp"
#include "ir/print.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"
#include "support/sealed_device.hpp"

namespace pestle::cpu {
namespace {

using device::CacheType;
using ir::Value;

/// The rows of whole sequences, in order, computed `step_tokens` at a time.
std::vector<float> execute(const Value& graph, const ir::StepInputs& inputs, const CpuOptions& options,
                           int step_tokens, CacheType cache_type = CacheType::f32) {
  test::SealedDevice device(options);
  engine::Executor executor(device, compiler::compile(graph, device, {step_tokens, step_tokens, cache_type}),
                            40, {});
  engine::Scheduler scheduler(executor.capacity());
  std::map<const engine::Sequence*, std::size_t> first_rows;
  for (std::span<const TokenId> rest = inputs.token_ids; !rest.empty();) {
    const std::size_t first = inputs.token_ids.size() - rest.size();
    const auto length = std::find(inputs.positions.begin() + first + 1, inputs.positions.end(), 0) -
                        inputs.positions.begin() - first;
    first_rows[&scheduler.add(rest.first(length), 0, length)] = first;
    rest = rest.subspan(length);
  }
  std::vector<float> rows(inputs.token_ids.size() * executor.result_columns());
  for (scheduler.plan(); !scheduler.planned().empty(); scheduler.plan()) {
    const std::span<const float> results = executor.run(scheduler.take_batch());
    // A short sequence may overtake a long one.
    std::int64_t index = 0;
    for (const auto& [sequence, position] : scheduler.outputs()) {
      const std::size_t row = first_rows.at(sequence) + position;
      std::ranges::copy(executor.row(results, index++), &rows[row * executor.result_columns()]);
    }
  }
  return rows;
}

std::vector<float> apply(Isa isa, ir::Op op, Activation activation, const std::vector<float>& row) {
  std::vector<float> out(op == ir::Op::row_sum ? 1 : row.size());
  const RowView view{row.data(), std::ssize(row)};
  with_isa(isa, [&]<Isa chosen> { apply_to_row<chosen>({op, activation}, view, view, out.data()); });
  return out;
}

TEST(CompiledGraph, MatchesTheInterpreterWithTheSameBitsEverywhere) {
  for (int seed = 0; seed < 80; ++seed) {
    test::Random random(seed);
    const Value graph = test::random_graph(random);
    SCOPED_TRACE(print(graph));
    const ir::StepInputs inputs = test::random_sequences(random, {9, 1, 14});
    const std::vector<float> portable = execute(graph, inputs, {Isa::portable, 1}, 32);
    ASSERT_TRUE(test::all_close(portable, interpret(graph, inputs), 2e-5F));
    for (const Isa isa : supported_isas()) {
      ASSERT_TRUE(test::same_bits(execute(graph, inputs, {isa, 1 + seed % 3}, 1 + seed % 13), portable));
    }
  }
}

TEST(Attention, HoldsAcrossPagesAndSoftmaxBlocksForAnyHeadShape) {
  struct Heads {
    int size;
    int kv;
    int group;
    int tokens;
    int bias_columns = 0;
  };
  for (const Heads heads :
       {Heads{6, 2, 3, 530}, Heads{6, 2, 2, 280, 41}, Heads{80, 1, 1, 270}, Heads{4, 1, 50, 70}}) {
    test::Random random(heads.size);
    const auto embed = [&](int count) {
      const int columns = count * heads.size;
      return gather(ir::constant(random.normal(test::tiny_vocabulary * columns), test::tiny_vocabulary),
                    input(ir::Input::token_ids));
    };
    const int all = heads.kv * heads.group;
    const Value bias =
        heads.bias_columns == 0 ? nullptr : ir::constant(random.normal(all * heads.bias_columns), all);
    const Value mixed =
        attention(embed(all), embed(heads.kv), embed(heads.kv), {0, heads.size, 0.5F}, nullptr, bias);
    const Value graph = gather(mixed, input(ir::Input::output_indices));
    const ir::StepInputs inputs = test::random_sequences(random, {5, heads.tokens, 66});
    const std::vector<float> expected = interpret(graph, inputs);
    for (const auto& [type, tolerance] :
         {std::pair{CacheType::f32, 1e-5F}, {CacheType::f16, 1e-2F}, {CacheType::q8, 1e-1F}}) {
      const std::vector<float> portable = execute(graph, inputs, {Isa::portable, 2}, 700, type);
      ASSERT_TRUE(test::all_close(portable, expected, tolerance));
      for (const int step_tokens : {1, 37, 700}) {
        for (const Isa isa : {supported_isas().back(), supported_isas()[supported_isas().size() / 2]}) {
          ASSERT_TRUE(test::same_bits(execute(graph, inputs, {isa, 1 + step_tokens % 3}, step_tokens, type),
                                      portable));
        }
      }
    }
  }
}

TEST(Recurrence, HoldsAcrossStepsAndPagesForAnyHeadShape) {
  for (const test::RecurrentSizes sizes :
       {test::RecurrentSizes{1, 3, 7, 5, 2}, {2, 2, 32, 128, 4}, {2, 4, 20, 83, 7}, {1, 1, 1, 1, 1}}) {
    for (const bool corrects : {false, true}) {
      test::Random random(sizes.key_size);
      const Value x = gather(ir::constant(random.normal(test::tiny_vocabulary * 8), test::tiny_vocabulary),
                             input(ir::Input::token_ids));
      const Value graph =
          gather(random_recurrent_layer(random, x, 0, sizes, corrects), input(ir::Input::output_indices));
      const ir::StepInputs inputs = test::random_sequences(random, {2, 140, 66});
      const std::vector<float> portable = execute(graph, inputs, {Isa::portable, 2}, 300);
      ASSERT_TRUE(test::all_close(portable, interpret(graph, inputs), 2e-5F));
      for (const int step_tokens : {1, 37}) {
        for (const Isa isa : supported_isas())
          ASSERT_TRUE(
              test::same_bits(execute(graph, inputs, {isa, 1 + step_tokens % 3}, step_tokens), portable));
      }
    }
  }
}

TEST(Recurrence, AStateThatOnlyDecaysComesToZero) {
  // Left alone, it would stay at the smallest subnormal number, which 0.6 times rounds to.
  const Value ids = to_float(input(ir::Input::token_ids));
  const Value one = ids * ir::scalar(0) + ir::scalar(1);
  const Value graph = gather(ir::recurrence({one, one, ids, one * ir::scalar(0.6F), one}, {.key_size = 1}),
                             input(ir::Input::output_indices));
  test::Random random(1);
  ir::StepInputs inputs = test::random_sequences(random, {300});
  std::ranges::fill(inputs.token_ids, 0);
  inputs.token_ids[0] = 1;
  const std::vector<float> results = execute(graph, inputs, {supported_isas().back(), 1}, 300);
  EXPECT_GT(results[100], 0);
  EXPECT_EQ(results.back(), 0);
}

TEST(Activations, AreAccurateOverTheWholeRangeAndKeepNaN) {
  std::vector<float> row{-1e30F, -1e4F, 1e4F, 1e30F};
  for (int step = -2000; step <= 2000; ++step) row.push_back(std::sinh(static_cast<float>(step) / 350));
  for (const Activation activation : {Activation::relu, Activation::silu, Activation::gelu,
                                      Activation::gelu_tanh, Activation::tanh, Activation::sigmoid}) {
    const std::vector<float> portable = apply(Isa::portable, ir::Op::activate, activation, row);
    EXPECT_TRUE(test::all_close(portable, interpret(activate(activation, ir::constant(row))), 4e-7F));
    for (const Isa isa : supported_isas()) {
      EXPECT_TRUE(test::same_bits(apply(isa, ir::Op::activate, activation, row), portable));
      EXPECT_TRUE(std::isnan(apply(isa, ir::Op::activate, activation, {NAN})[0]));
    }
  }
}

TEST(RowSum, StaysAccurateOverMillionsOfValues) {
  test::Random random(1);
  for (const std::int64_t count : {1, 17, 4096, 4097, 3000001}) {
    const std::vector<float> row = random.normal(count, 0.01F, 0.1F);
    const std::vector<float> portable = apply(Isa::portable, ir::Op::row_sum, Activation::none, row);
    EXPECT_NEAR(portable[0] / std::accumulate(row.begin(), row.end(), 0.0), 1, 3e-7);
    for (const Isa isa : supported_isas())
      EXPECT_TRUE(test::same_bits(apply(isa, ir::Op::row_sum, Activation::none, row), portable));
  }
}

}  // namespace
}  // namespace pestle::cpu
