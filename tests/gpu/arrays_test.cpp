#include <fmt/ranges.h>

#include <limits>

#include "api/graph/random_program.hpp"
#include "gpu/on_gpus.hpp"
#include "ir/print.hpp"
#include "support/floats.hpp"
#include "support/helpers.hpp"

namespace pestle::graph {
namespace {

using gpu::OnGpu;
using gpu::test_devices;

constexpr float infinity = std::numeric_limits<float>::infinity();

std::vector<float> run(const std::vector<Array>& inputs, const std::vector<Array>& outputs,
                       const std::vector<Values>& given, const std::string& device, bool jit = false) {
  std::vector<float> all;
  for (const auto& each :
       Program::compile(inputs, outputs, {.device = device, .threads = 1, .jit = jit}).run(given))
    all.insert(all.end(), each.begin(), each.end());
  return all;
}

testing::AssertionResult matches_cpu(const Array& x, const std::vector<Array>& outputs,
                                     const std::string& device, float tolerance) {
  const std::vector<float> values = test::Random(x.size()).normal(x.size());
  return test::all_close(run({x}, outputs, {values}, device), run({x}, outputs, {values}, "cpu"), tolerance);
}

PESTLE_ON_GPUS(Arrays);

TEST_P(Arrays, RandomProgramsMatchTheInterpreter) {
  for (int seed = 0; seed < 100; ++seed) {
    const RandomProgram random(seed);
    const ir::Value graph = results_of(random.outputs);
    ASSERT_TRUE(test::all_close(run(random.inputs, random.outputs, random.given(), GetParam()),
                                interpret(graph, {}, random.arguments), 2e-5F))
        << seed << "\n"
        << print(graph);
  }
}

TEST_P(Arrays, ProductsInFp32HaveTheCpusBits) {
  for (const auto& [a_shape, b_shape] :
       {std::pair<Shape, Shape>{{1, 1}, {1, 1}}, {{70, 45}, {45, 131}}, {{300, 3, 17}, {300, 17, 5}}}) {
    const Array a = input("a", a_shape);
    const Array b = input("b", b_shape);
    const std::vector<float> left = test::Random(1).normal(a.size());
    const std::vector<float> right = test::Random(2).normal(b.size());
    EXPECT_TRUE(test::same_bits(run({a, b}, {matmul(a, b)}, {left, right}, GetParam()),
                                run({a, b}, {matmul(a, b)}, {left, right}, "cpu")));
  }
}

TEST_P(Arrays, FunctionsAreCloseToTheCpusOverTheirWholeRange) {
  std::vector<float> values{0.0F, -0.0F, infinity, -infinity, std::nanf("")};
  // NOLINTNEXTLINE(bugprone-float-loop-counter): the number of steps does not matter.
  for (float value = 1e-42F; value < 1e7F; value *= 1.07F) values.insert(values.end(), {value, -value});
  const Array x = input("x", {std::ssize(values)});
  const std::vector outputs{exp(x),  log(x),  sqrt(x),       sin(x),  cos(x),        tanh(x),      sigmoid(x),
                            silu(x), gelu(x), gelu(x, true), relu(x), maximum(x, 1), minimum(x, 1)};
  EXPECT_TRUE(test::all_agree(
      run({x}, outputs, {values}, GetParam()), run({x}, outputs, {values}, "cpu"), [](float a, float b) {
        return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 2e-6F * std::abs(b) + 2e-7F;
      }));
}

TEST_P(Arrays, TanhHasTheCpusBits) {
  std::vector<float> values(2000);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / 97 - 10;
  const Array x = input("x", {std::ssize(values)});
  EXPECT_EQ(run({x}, {tanh(x)}, {values}, GetParam()), run({x}, {tanh(x)}, {values}, "cpu"));
}

TEST_P(Arrays, AnIndexOutOfRangeIsAnErrorAndTheNextRunWorks) {
  const Array x = input("x", {2});
  const Array at = input("at", {1}, Type::int32);
  const std::vector<float> values{5, 7};
  for (const Array& table : {x, constant(values, {2})}) {
    Program program = Program::compile({x, at}, {gather(table, at)}, {.device = GetParam(), .jit = false});
    EXPECT_THAT(test::error_of([&] { program.run({values, std::vector{-3}}); }),
                testing::HasSubstr("index -3 is out of range for an axis of 2"));
    EXPECT_EQ(program.run({values, std::vector{-1}})[0][0], 7);
  }
}

TEST_P(Arrays, LargerThanThePinnedMemoryCrossWhole) {
  const Array x = input("x", {5'000'001});
  EXPECT_TRUE(matches_cpu(x, {slice(x, 0, 0, 5001, 1000), max(x)}, GetParam(), 0));
}

PESTLE_ON_GPUS(Reductions);

TEST_P(Reductions, MatchTheCpuAlongEachAxis) {
  for (const Shape& shape :
       {Shape{1, 2}, {3, 255}, {70, 129}, {5, 4099}, {2, 8192}, {3, 70'001}, {300, 4096}}) {
    SCOPED_TRACE(fmt::format("{}", shape));
    const Array x = input("x", shape);
    EXPECT_TRUE(matches_cpu(x, {mean(x, 1), mean(x, 0), mean(x)}, GetParam(), 1e-6F));
    EXPECT_TRUE(matches_cpu(x, {max(x, 1), max(x, 0), max(slice(x, 1, 1, shape[1] - 1), 1)}, GetParam(), 0));
  }
}

TEST_P(Reductions, HaveTheSameBitsInAnyOrderOfThreads) {
  const Array x = input("x", {100'003});
  const std::vector<float> values = test::Random(1).normal(x.size());
  const std::vector<float> first = run({x}, {sum(x)}, {values}, GetParam());
  for (const char* order : {"forward", "reverse"}) {
    const gpu::Setting setting("PESTLE_EMULATOR_ORDER", order);
    EXPECT_TRUE(test::same_bits(run({x}, {sum(x)}, {values}, GetParam()), first));
  }
}

PESTLE_ON_GPUS(Stencils);

TEST_P(Stencils, MatchTheCpuForEveryHaloAndBoundary) {
  // A halo of 5 is too wide for a tile.
  for (const std::int64_t halo : {1, 2, 3, 4, 5}) {
    const std::int64_t edge = 2 * halo + 1;
    std::vector<float> star(edge * edge * edge);
    test::Random random(halo);
    for (std::int64_t i = -halo; i <= halo; ++i) {
      for (const std::int64_t unit : {std::int64_t{1}, edge, edge * edge})
        star[star.size() / 2 + i * unit] = random.normal(1, 0.3F)[0];
    }
    for (int boundary = 0; boundary < 5; ++boundary) {
      SCOPED_TRACE(fmt::format("halo {}, boundary {}", halo, boundary));
      const Array x = input("x", boundary % 2 == 0 ? Shape{9, 11, 67} : Shape{2, 4, 17, 5});
      EXPECT_TRUE(matches_cpu(x,
                              {stencil(x, star, {halo, halo, halo}, static_cast<Boundary>(boundary), 0.5F)},
                              GetParam(), 2e-6F));
    }
  }
}

TEST_P(Stencils, ThatAreNotPlainSumsAreStillRight) {
  const Array x = input("x", {5, 6, 7});
  const Array up = shift(x, {1, 0, 0});
  const Array left = shift(x, {0, 0, -1});
  for (const Array& y : {up + left + x, up - left, up * left, (up * 2 + left) * 3, up + 1,
                         up + shift(x, {1, 0}, Boundary::wrap), up + relu(x)})
    EXPECT_TRUE(matches_cpu(x, {y}, GetParam(), 1e-6F));
}

}  // namespace
}  // namespace pestle::graph
