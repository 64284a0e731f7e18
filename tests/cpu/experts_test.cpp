// Mixtures of experts: routing, the grouped products, and what they read.
#include "ir/ops/experts.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "compiler/compile.hpp"
#include "compiler/input_power.hpp"
#include "cpu/cpu_device.hpp"
#include "device/host_buffer.hpp"
#include "ir/ops.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle::cpu {
namespace {

using ir::Value;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatEq;

/// Runs a graph that needs only token ids, with its weights in reach.
class Rig {
 public:
  Rig(const Value& graph, const CpuOptions& options, std::int64_t step_tokens, int bits = 0)
      : device_(options),
        plan_(compiler::compile(graph, device_, {step_tokens, step_tokens, device::CacheType::f32, bits})),
        weights_(device_.pack(plan_.weights, plan_.weight_bytes, {})),
        inputs_(plan_.inputs.paging.page_table.offset),
        constants_(std::ssize(plan_.constants) * sizeof(float)),
        arena_(plan_.arena_bytes),
        program_(device_.load(plan_.kernels, {{weights_.get(), &constants_, &inputs_, &arena_, &unused_}})) {
    device_.upload(std::as_bytes(std::span(plan_.constants)), constants_, 0);
  }

  std::vector<float> run(std::span<const std::int32_t> ids) {
    std::vector<float> rows;
    while (!ids.empty()) {
      const std::int64_t count = std::min(std::ssize(ids), plan_.options.max_tokens);
      device_.upload(std::as_bytes(ids.first(count)), inputs_,
                     plan_.inputs.lists.at(ir::Input::token_ids).offset);
      device_.launch(*program_, {.tokens = count});
      const auto* result = reinterpret_cast<const float*>(arena_.data() + plan_.result.offset);
      rows.insert(rows.end(), result, result + count * plan_.result.columns);
      ids = ids.subspan(count);
    }
    return rows;
  }

  const device::Experts& mixture() const { return std::get<device::Experts>(plan_.kernels.back().operation); }

  /// Reading any of the matrix's whole pages then ends the process.
  void forbid(const device::WeightMatrix& matrix) {
    const std::int64_t page = ::sysconf(_SC_PAGESIZE);
    const std::int64_t first = round_up(matrix.offset, page);
    const std::int64_t end = (matrix.offset + device_.packed_bytes(matrix.format)) / page * page;
    ASSERT_LT(first, end);
    ASSERT_EQ(::mprotect(static_cast<device::HostBuffer&>(*weights_).data() + first, end - first, PROT_NONE),
              0);
  }

 private:
  CpuDevice device_;
  compiler::Plan plan_;
  std::unique_ptr<device::Buffer> weights_;
  device::HostBuffer inputs_;
  device::HostBuffer constants_;
  device::HostBuffer arena_;
  device::HostBuffer unused_{64};
  std::unique_ptr<device::Program> program_;
};

Value embedded(test::Random& random, std::int64_t width) {
  return gather(ir::constant(random.normal(test::tiny_vocabulary * width), test::tiny_vocabulary),
                input(ir::Input::token_ids));
}

std::vector<ir::Route> read_routes(const Value& node) {
  const std::vector<float> row = interpret(node, {{5}});
  std::vector<ir::Route> result(row.size() / 2);
  for (int choice = 0; choice < std::ssize(result); ++choice)
    result[choice] = ir::route_at(row.data(), std::ssize(result), choice);
  return result;
}

std::vector<ir::Route> routes(const std::vector<float>& scores, std::int64_t chosen, bool normalize) {
  return read_routes(route(ir::constant(scores), {chosen, normalize}));
}

TEST(Routing, TakesTheBestAndOfEqualsTheEarlier) {
  const std::vector<float> scores{std::log(2.0F), std::log(1.0F), std::log(5.0F), std::log(2.0F)};
  EXPECT_THAT(routes(scores, 2, false),
              ElementsAre(FieldsAre(2, FloatEq(0.5F)), FieldsAre(0, FloatEq(0.2F))));
  EXPECT_THAT(routes(scores, 2, true),
              ElementsAre(FieldsAre(2, FloatEq(5.0F / 7)), FieldsAre(0, FloatEq(2.0F / 7))));
  EXPECT_THAT(routes({1e30F, 1e30F, -1e30F}, 3, false),
              ElementsAre(FieldsAre(0, 0.5F), FieldsAre(1, 0.5F), FieldsAre(2, 0)));
}

TEST(Routing, ChoosesByScoresAndTakesGivenWeights) {
  const Value scores = ir::constant({3, 1, 4, 2});
  const Value weights = ir::constant({3e-6F, 0.9F, 1e-6F, 0.8F});
  EXPECT_THAT(read_routes(route(scores, weights, {2, false, 2})),
              ElementsAre(FieldsAre(2, 2e-6F), FieldsAre(0, 6e-6F)));
  EXPECT_THAT(read_routes(route(scores, weights, {2, true, 2})),
              ElementsAre(FieldsAre(2, FloatEq(0.4F)), FieldsAre(0, FloatEq(1.2F))));
  EXPECT_TRUE(std::isnan(read_routes(route(ir::constant({3, 1, 4, NAN}), weights, {2}))[0].weight));
}

TEST(Routing, ChoosesWithinTheGroupsWhoseTwoBestAddUpToMost) {
  const Value scores = ir::constant({9, 0, 0, 5, 1, 6, 2, 4, 4});
  const auto chosen = [&](std::int64_t kept) {
    return read_routes(route(scores, scores, {.chosen = 2, .groups = 3, .kept_groups = kept}));
  };
  EXPECT_THAT(chosen(1), ElementsAre(FieldsAre(5, 6), FieldsAre(3, 5)));
  EXPECT_THAT(chosen(2), ElementsAre(FieldsAre(0, 9), FieldsAre(5, 6)));
}

TEST(Routing, AppliesFactorsAfterNormalizing) {
  const Value scores = ir::constant({std::log(3.0F), -9, 0});
  EXPECT_THAT(read_routes(route(scores, ir::constant({2, 100, 8}),
                                {.chosen = 2, .normalize = true, .has_factors = true})),
              ElementsAre(FieldsAre(0, FloatEq(1.5F)), FieldsAre(2, FloatEq(2))));
}

TEST(Routing, KeepsANaNWhereverItIs) {
  for (int place = 0; place < 4; ++place) {
    std::vector<float> scores{4, 3, 2, 1};
    scores[place] = NAN;
    for (const ir::Route& route : routes(scores, 2, true)) {
      EXPECT_TRUE(std::isnan(route.weight));
      EXPECT_THAT(route.expert, testing::AnyOf(0, 1, 2, 3));
    }
  }
}

TEST(Experts, MatchTheInterpreterWithTheSameBitsEverywhere) {
  struct Sizes {
    test::Mixture options;
    int width;
    int inner;
    int tokens;
  };
  // With 33 experts, three threads each take whole ones. The last has more rows than a slab, and experts with
  // more than one task can take.
  for (const Sizes& sizes :
       {Sizes{{7, 3, true, Activation::silu}, 70, 41, 40}, Sizes{{1, 1, false, Activation::gelu}, 16, 130, 9},
        Sizes{{9, 4, true, Activation::silu, true}, 20, 7, 12},
        Sizes{{5, 2, false, Activation::silu, true}, 21, 7, 12},
        Sizes{{40, 8, false, Activation::silu}, 33, 5, 25},
        Sizes{{40, 33, false, Activation::silu}, 70, 5, 9},
        Sizes{{3, 2, true, Activation::relu}, 9, 17, 1100}}) {
    test::Random random(sizes.width);
    const Value graph =
        test::random_mixture(random, embedded(random, sizes.width), sizes.inner, sizes.options);
    const std::vector<std::int32_t> ids = random.tokens(sizes.tokens, test::tiny_vocabulary);
    for (const int bits : {0, 8, 4}) {
      SCOPED_TRACE(testing::Message() << sizes.options.experts << " experts, " << bits << " bits");
      const std::vector<float> portable = Rig(graph, {Isa::portable, 1}, sizes.tokens, bits).run(ids);
      if (bits == 0) {
        ASSERT_TRUE(test::all_close(portable, interpret(graph, {ids}), 1e-5F));
      }
      for (const int step_tokens : {1, 7, sizes.tokens}) {
        const CpuOptions options{supported_isas().back(), step_tokens == 1 ? 1 : 3};
        ASSERT_TRUE(test::same_bits(Rig(graph, options, step_tokens, bits).run(ids), portable));
      }
    }
  }
}

TEST(Experts, AreQuantizedButTheirRouterIsNot) {
  test::Random random(1);
  const Value graph = test::random_mixture(random, embedded(random, 128), 64, {6, 6, true, Activation::silu});
  const std::vector<std::int32_t> ids = random.tokens(8, test::tiny_vocabulary);
  const std::vector<float> exact = interpret(graph, {ids});
  for (const auto& [bits, most_noise] : {std::pair{8, 1e-3}, {4, 5e-2}}) {
    const compiler::Plan plan = compiler::compile(graph, CpuDevice({}), {.weight_bits = bits});
    EXPECT_EQ(std::get<device::Linear>(plan.kernels.at(1).operation).weight.format.coding.bits, 0);
    Rig rig(graph, {supported_isas().back(), 1}, 8, bits);
    EXPECT_EQ(rig.mixture().up[5].format.coding.bits, bits);
    EXPECT_EQ(rig.mixture().down[5].format.coding.bits, bits);
    const std::vector<float> rounded = rig.run(ids);
    double signal = 0;
    double noise = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      signal += exact[i] * exact[i];
      noise += (rounded[i] - exact[i]) * (rounded[i] - exact[i]);
    }
    EXPECT_LT(noise / signal, most_noise);
  }
}

TEST(Experts, LeaveARouterUnquantizedBehindItsSigmoidAndBias) {
  test::Random random(1);
  const Value graph =
      test::random_mixture(random, embedded(random, 8), 4, {6, 2, true, Activation::silu, true});
  const compiler::Plan plan = compiler::compile(graph, CpuDevice({}), {.weight_bits = 4});
  EXPECT_EQ(std::get<device::Linear>(plan.kernels.at(1).operation).weight.format.coding.bits, 0);
}

TEST(Experts, HaveTheLoudnessAndWidthsOfDenseNetworks) {
  test::Random random(4);
  Value x = embedded(random, 8) * ir::constant(random.normal(8));
  for (int layer = 0; layer < 8; ++layer)
    x = test::random_mixture(random, x, 4, {1, 1, true, Activation::silu});
  ThreadPool pool(1);
  const auto ignore = [](const ir::Constant& /*matrix*/) {};
  compiler::PowerEstimator estimator;
  EXPECT_EQ(estimator.estimate(x, pool, ignore), estimator.estimate(expert_result(x, 0), pool, ignore));
  EXPECT_EQ(estimator.estimate_hidden(x, 0, pool, ignore),
            estimator.estimate(expert_hidden(x, 0), pool, ignore));

  std::vector<int> widths;
  for (const device::Kernel& kernel : compiler::compile(x, CpuDevice({}), {.weight_bits = 4}).kernels) {
    if (const auto* mixture = std::get_if<device::Experts>(&kernel.operation))
      widths.push_back(mixture->down[0].format.coding.bits);
  }
  EXPECT_THAT(widths, ElementsAre(6, 4, 4, 4, 4, 4, 4, 6));
}

TEST(Experts, AreNotReadUnlessRoutedTo) {
  test::Random random(2);
  const Value x = embedded(random, 256);
  const Value graph = test::random_mixture(random, x, 128, {8, 2, true, Activation::silu});
  const std::vector<std::int32_t> ids(20, 5);
  for (const int bits : {0, 4}) {
    Rig rig(graph, {supported_isas().back(), 2}, 19, bits);
    const std::vector<float> expected = rig.run(ids);
    const std::vector<ir::Route> chosen = read_routes(graph->inputs[1]);
    for (int expert = 0; expert < 8; ++expert) {
      if (expert == chosen[0].expert || expert == chosen[1].expert) continue;
      rig.forbid(rig.mixture().up[expert]);
      rig.forbid(rig.mixture().down[expert]);
    }
    EXPECT_TRUE(test::same_bits(rig.run(ids), expected));
  }
}

TEST(Experts, ThatDoNotFitAreAnError) {
  test::Random random(3);
  const Value x = embedded(random, 8);
  const Value wide = test::random_matrix(random, 8, 4);
  const Value tall = transpose(wide);
  const auto refusal = [&](const ir::Expert& expert, const Value& scores, std::int64_t chosen) {
    return test::error_of([&] { ir::experts(x, route(scores, {chosen}), {&expert, 1}, {Activation::silu}); });
  };
  EXPECT_THAT(refusal({tall, tall, wide}, row_sum(x), 2), testing::HasSubstr("chosen"));
  EXPECT_THAT(refusal({tall, tall, wide}, x, 1), testing::HasSubstr("a score for every expert"));
  EXPECT_THAT(refusal({tall, tall, tall}, row_sum(x), 1), testing::HasSubstr("same sizes"));
}

}  // namespace
}  // namespace pestle::cpu
