#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "gpu/on_gpus.hpp"
#include "ir/ops.hpp"
#include "ir/ops/causal_convolution.hpp"
#include "ir/ops/recurrence.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"

namespace pestle::gpu {
namespace {

PESTLE_ON_GPUS(Recurrent);

/// As `random_rows`, of values that a GPU's table of halves does not round.
ir::Value exact_rows(test::Random& random, std::int64_t columns, float deviation = 1) {
  std::vector<float> table = random.normal(test::tiny_vocabulary * columns, deviation);
  for (float& value : table) value = std::round(value * 128) / 128;
  return gather(ir::constant(table, test::tiny_vocabulary), input(ir::Input::token_ids));
}

void expect_right_in_any_steps(device::Device& gpu, const ir::Value& graph, const ir::StepInputs& step) {
  const std::vector<float> together = execute(gpu, graph, step);
  EXPECT_TRUE(test::all_close(together, interpret(graph, step), 2e-5F));
  // Most of these steps are captured graphs. In the longest, new rows of the journal replace replayed ones.
  for (const Stepping& stepping :
       {Stepping{.chunk = 2, .guesses = 1}, {.chunk = 5}, {.chunk = 19, .guesses = device::journal_tokens}})
    EXPECT_TRUE(test::same_bits(execute(gpu, graph, step, stepping), together)) << stepping.chunk;
  const std::vector<float> alone = execute(gpu, graph, last_sequence(step), {.chunk = 1});
  EXPECT_TRUE(test::same_bits(alone, std::span(together).last(alone.size())));
}

TEST_P(Recurrent, HeadsMatchTheInterpreterWithTheSameBitsInAnySteps) {
  struct Heads {
    std::int64_t key_heads, heads, key_size, value_size;
    bool corrects;
    std::vector<int> lengths;
  };
  const auto gpu = open();
  for (const auto& [key_heads, heads, key_size, value_size, corrects, lengths] :
       {Heads{1, 1, 7, 35, false, {66, 2}},
        {2, 4, 128, 3, true, {11, 1}},
        {1, 1, 130, 17, true, {22, 3}},
        {1, 1, ir::max_state_size, 2, true, {21, 2}}}) {
    SCOPED_TRACE(fmt::format("keys of {}", key_size));
    test::Random random(key_size);
    const auto keys = [&, columns = key_heads * key_size, size = static_cast<float>(key_size)] {
      return exact_rows(random, columns, 1 / std::sqrt(size));
    };
    const auto gate = [&, columns = heads](float bias) {
      return activate(Activation::sigmoid, exact_rows(random, columns) + ir::scalar(bias));
    };
    const ir::Value graph = ir::recurrence(
        {keys(), keys(), exact_rows(random, heads * value_size), gate(4), gate(-1)}, {0, key_size, corrects});
    expect_right_in_any_steps(*gpu, graph, test::random_sequences(random, lengths));
  }
}

TEST_P(Recurrent, ConvolutionsMatchTheInterpreterWithTheSameBitsInAnySteps) {
  const auto gpu = open();
  for (const auto& [taps, columns] : {std::pair<std::int64_t, int>{2, 5}, {4, 300}, {ir::max_taps, 3}}) {
    SCOPED_TRACE(fmt::format("{} taps", taps));
    test::Random random(taps);
    const ir::Value x = exact_rows(random, columns);
    const ir::Value weights = ir::constant(random.normal(taps * columns, 0.5F), taps);
    const ir::Value graph = taps == 4
                                ? causal_convolution(x, weights, nullptr, {0, Activation::silu})
                                : causal_convolution(x, weights, test::random_matrix(random, 1, columns), {});
    expect_right_in_any_steps(*gpu, graph, test::random_sequences(random, {taps == 4 ? 40 : 75, 1, 9}));
  }
}

TEST_P(Recurrent, AStateThatOnlyDecaysComesToZeroWhereTheCpusDoes) {
  const ir::Value ids = to_float(input(ir::Input::token_ids));
  const ir::Value one = ids * ir::scalar(0) + ir::scalar(1);
  const ir::Value graph = ir::recurrence({one, one, ids, one * ir::scalar(0.3F), one}, {.key_size = 1});
  test::Random random(1);
  ir::StepInputs step = test::random_sequences(random, {66});
  std::ranges::fill(step.token_ids, 0);
  step.token_ids[0] = 1;
  EXPECT_TRUE(test::same_bits(execute(*open(), graph, step), execute(*open_cpu(), graph, step)));
}

}  // namespace
}  // namespace pestle::gpu
