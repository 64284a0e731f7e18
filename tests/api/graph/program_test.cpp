#include <gmock/gmock.h>

#include <thread>

#include "api/graph/random_program.hpp"
#include "base/isa.hpp"
#include "compiler/choices.hpp"
#include "compiler/rules.hpp"
#include "ir/print.hpp"
#include "support/floats.hpp"

namespace pestle::graph {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<float> run(const RandomProgram& random, const LoadOptions& options) {
  std::vector<float> all;
  for (const std::vector<float>& each :
       Program::compile(random.inputs, random.outputs, options).run(random.given()))
    all.insert(all.end(), each.begin(), each.end());
  return all;
}

TEST(RandomPrograms, AgreeWithTheInterpreterAndHaveTheSameBitsEverywhere) {
  const std::string wanted = environment("PESTLE_RANDOM_GRAPHS");
  for (int seed = 0; seed < (wanted.empty() ? 200 : std::stoi(wanted)); ++seed) {
    SCOPED_TRACE(seed);
    const RandomProgram random(seed);
    const ir::Value graph = results_of(random.outputs);
    const std::vector<float> portable = run(random, {.isa = "portable", .threads = 1});
    ASSERT_TRUE(test::all_close(portable, interpret(graph, {}, random.arguments), 2e-5F)) << print(graph);
    for (const Isa isa : supported_isas()) {
      for (const bool jit : {false, true}) {
        if (isa == Isa::portable) continue;
        const LoadOptions options{.isa = std::string(name_of(isa)), .threads = jit ? 2 : 1, .jit = jit};
        ASSERT_TRUE(test::same_bits(run(random, options), portable)) << options.isa << jit << "\n"
                                                                     << print(graph);
      }
    }
  }
}

TEST(Choices, EachIsOpenSomewhereAndNoneChangesABit) {
  for (const compiler::Choice& choice : compiler::choices()) {
    SCOPED_TRACE(choice.name);
    int changed = 0;
    for (int seed = 1; seed < 400; seed += 2) {
      const RandomProgram random(seed);
      const ir::Value graph = results_of(random.outputs);
      const compiler::Usage usage(graph);
      const compiler::RegionEnds ends = assign_regions(usage);
      compiler::Sites sites;
      for (const ir::Value& node : usage.order()) {
        if (choice.is_open(node, usage, ends)) sites.insert(node);
      }
      if (sites.empty()) continue;
      const ir::Value other = choice.take(graph, sites, ends);
      changed += print(other) != print(graph) ? 1 : 0;
      ASSERT_TRUE(
          test::same_bits(interpret(other, {}, random.arguments), interpret(graph, {}, random.arguments)))
          << print(graph);
    }
    EXPECT_GT(changed, 0);
  }
}

TEST(RoundingRules, EachFiresAndStaysClose) {
  for (const compiler::Rule& rule : compiler::rounding_rules()) {
    compiler::RuleCounts counts;
    for (int seed = 1; seed < 800; seed += 2) {
      const RandomProgram random(seed);
      const ir::Value graph =
          compiler::rewrite(results_of(random.outputs), compiler::rule_stages().front(), counts);
      const ir::Value folded = compiler::rewrite(graph, {&rule, 1}, counts);
      if (folded == graph) continue;
      ASSERT_TRUE(test::all_close(interpret(folded, {}, random.arguments),
                                  interpret(graph, {}, random.arguments), 1e-5F));
    }
    EXPECT_GT(counts[rule.name], 0) << rule.name;
  }
}

std::string explain(const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
  return Program::compile(inputs, outputs, {.threads = 1}).explain_as_json();
}

TEST(Choices, ACheapValueIsRecomputedAndADearOneStored) {
  const Array x = input("x", {64, 100});
  const auto used_twice = [&](const Array& y) { return explain({x}, {y + 1, y * 3}); };
  EXPECT_THAT(used_twice(x * x), testing::AllOf(HasSubstr("recompute"), HasSubstr(R"("arena_bytes":0)")));
  EXPECT_THAT(used_twice(sin(x)), Not(HasSubstr("recompute")));
}

TEST(Choices, WorkIsDoneInTheLayoutThatMovesLeast) {
  const Array x = input("x", {30, 40});
  const Array y = input("y", {40, 30});
  // As written, y is turned to match x, and the sum is turned back.
  EXPECT_THAT(explain({x, y}, {transpose(x) + y}),
              testing::AllOf(HasSubstr("move-inputs"), HasSubstr(R"("ops_after":2)")));
  const Array z = input("z", {30, 40});
  EXPECT_THAT(explain({x, z}, {transpose(x + z)}), Not(HasSubstr("move-inputs")));
}

TEST(Choices, TheBranchThatNeedsMostMemoryRunsFirst) {
  const Array x = input("x", {8, 8});
  const auto widen = [](const Array& y, std::int64_t width) {
    return matmul(
        y, constant(std::vector(y.shape()[1] * width, static_cast<float>(width)), {y.shape()[1], width}));
  };
  const Array kept = widen(x, 100);
  const Array hungry = widen(widen(widen(x * x, 200), 200), 2);
  for (const Array& both : {concatenate({kept, hungry}, 1), concatenate({hungry, kept}, 1)})
    EXPECT_THAT(explain({x}, {both}), HasSubstr(R"("arena_bytes":12800)"));
}

TEST(Program, RefusesArraysThatDoNotFit) {
  const Array x = input("x", {2});
  const Array at = input("at", {1}, Type::int32);
  Program program = Program::compile({x, at}, {gather(x, at)}, {.threads = 1});
  std::vector<float> values{5, 7};
  const auto error_of = [](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      return std::string(error.kind() == Error::Kind::invalid_argument ? error.what() : "another kind");
    }
    return std::string("none");
  };
  EXPECT_THAT(error_of([&] { program.run({values}); }), HasSubstr("has 2 inputs"));
  EXPECT_THAT(error_of([&] { program.run({values, std::vector{1.0F}}); }), HasSubstr("\"at\" is int32 (1)"));
  EXPECT_THAT(error_of([&] { program.run({values, std::vector{2}}); }), HasSubstr("index 2 is out of range"));
  EXPECT_THAT(error_of([&] { program.run({values, std::vector{0}}, {values}); }), HasSubstr("room for 2"));
  EXPECT_THAT(error_of([&] { program.run({values, std::vector{0}}, {std::span(values).last(1)}); }),
              HasSubstr("overlaps"));
  EXPECT_THAT(error_of([&] { Program::compile({x}, {gather(x, at)}); }),
              HasSubstr("\"at\", which is not listed"));
  EXPECT_THAT(error_of([&] { Program::compile({x + 1}, {x}); }), HasSubstr("straight from input()"));
  EXPECT_THAT(error_of([&] { slice(x, 0, 1, INT64_MAX, INT64_MIN); }), HasSubstr("slice of (2)"));
  EXPECT_THAT(error_of([&] { constant({1, 2, 3}, {2}); }), HasSubstr("3 values"));
  EXPECT_THAT(program.run({values, std::vector{-1}}), ElementsAre(ElementsAre(7)));
}

TEST(Program, TheDeepestGraphCompilesAndADeeperOneIsRefused) {
  const Array x = input("x", {3});
  Array y = x;
  for (int i = 0; i < 2000; ++i) y = shift(y, {1}, Boundary::wrap) + 1;
  EXPECT_THROW(y + 1, Error);
  EXPECT_THAT(Program::compile({x}, {y}, {.threads = 1}).run({std::vector{0.0F, 1.0F, 2.0F}}),
              ElementsAre(ElementsAre(2002, 2000, 2001)));
}

TEST(Reductions, TakeOneAxisOrSeveralOrAll) {
  const Array x = input("x", {2, 3, 4});
  EXPECT_THAT(sum(x, 1).shape(), ElementsAre(2, 4));
  EXPECT_THAT(max(x, {0, -1}, true).shape(), ElementsAre(1, 3, 1));
  EXPECT_THAT(mean(x).shape(), ElementsAre());
}

TEST(Program, ThreadsTakeTurns) {
  const Array x = input("x", {40, 300});
  Program program = Program::compile({x}, {sum(transpose(x * x) + 1, Axes{1})}, {.threads = 2});
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    threads.emplace_back([&, value] {
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(program.run({std::vector(x.size(), value)})[0], std::vector(300, 40 * (value * value + 1)));
    });
  }
}

}  // namespace
}  // namespace pestle::graph
