#include <cmath>

#include "ir/interpreter.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/rope.hpp"
#include "ir/print.hpp"
#include "support/helpers.hpp"

namespace pestle::ir {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

Value embed(std::vector<float> table, int rows) {
  return gather(constant(std::move(table), rows), input(Input::token_ids));
}

TEST(Graph, TheTokenCountStaysSymbolic) {
  const Value x = embed({1, 2, 3, 4}, 2);
  EXPECT_EQ(print(row_sum(x * x)),
            "%0 = constant[F32]() : 2 x 2\n"
            "%1 = token_ids() : tokens x 1\n"
            "%2 = gather(%0, %1) : tokens x 2\n"
            "%3 = multiply(%2, %2) : tokens x 2\n"
            "%4 = row_sum(%3) : tokens x 1\n");
  EXPECT_THAT(interpret(row_sum(x * x), {.token_ids = {1}}), ElementsAre(25));
  EXPECT_THAT(interpret(row_sum(x * x), {.token_ids = {0, 1, 0}}), ElementsAre(5, 25, 5));
}

TEST(Graph, AnErrorNamesTheOperationAndTheShapes) {
  const Value x = embed({1, 2, 3, 4}, 2);
  EXPECT_THAT(test::error_of([&] { linear(x, constant({1, 2, 3})); }),
              HasSubstr("linear(tokens x 2, 1 x 3)"));
  EXPECT_THAT(test::error_of([&] { return x + gather(x, input(Input::output_indices)); }),
              HasSubstr("add(tokens x 2, outputs x 2)"));
  EXPECT_THAT(test::error_of([&] { slice(x, {1, 3}); }), HasSubstr("no such columns"));
  EXPECT_THAT(test::error_of([&] { return x * input(Input::positions); }), HasSubstr("to_float"));
}

TEST(Interpreter, AGatedLinearIsItsPrimitives) {
  const Linear product{constant({1, 2}),
                       constant({1, 1, -1, -1, 2, 0, 0, 2}, 4),
                       constant({1, 1, 1, 1}),
                       Activation::relu,
                       true,
                       constant({10, 20})};
  EXPECT_THAT(interpret(product.node()), ElementsAre(4 * 3 + 10, 0 * 5 + 20));
}

TEST(Interpreter, RopeTurnsEachHeadsPairs) {
  // The first pair of each head makes a quarter turn, and the second none.
  EXPECT_THAT(interpret(rope(constant({1, 2, 3, 4, 5, 6, 7, 8}), constant({0, 1}), constant({1, 0}))),
              ElementsAre(-3, 2, 1, 4, -7, 6, 5, 8));
}

TEST(Interpreter, RopeLeavesTheRestOfAWiderHead) {
  EXPECT_THAT(interpret(rope(constant({1, 2, 3, 4, 5, 6}), constant({0}), constant({1}), {3})),
              ElementsAre(-2, 1, 3, -5, 4, 6));
}

TEST(Interpreter, HeadsHaveTheirOwnSumsAndShareAVector) {
  EXPECT_THAT(interpret(head_sum(constant({1, 2, 3, 4}), 2) * constant({1, 10})), ElementsAre(3, 30, 7, 70));
  EXPECT_THAT(test::error_of([] { head_sum(constant({1, 2, 3}), 2); }), HasSubstr("whole heads"));
}

TEST(Interpreter, AttentionSeesOnlyItsOwnSequenceSoFar) {
  const Value queries = embed({1, 0, 1, 0}, 2);
  const Value keys = embed({0, std::log(3.0F)}, 2);
  const Value values = embed({4, 8}, 2);
  EXPECT_THAT(interpret(attention(queries, keys, values, {0, 1, 1}),
                        {.token_ids = {0, 1, 1}, .positions = {0, 1, 0}}),
              ElementsAre(4, 4, FloatNear(7, 1e-6F), 6, 8, 8));
}

TEST(Interpreter, AttentionsBiasGoesByHowFarAheadTheKeyIs) {
  const Value zeros = embed({0, 0, 0}, 3);
  const Value bias = constant({0, std::log(2.0F), std::log(5.0F)});
  const Value mixed =
      attention(zeros, zeros, embed({12, 24, 48}, 3), {.head_size = 1, .causal = false}, nullptr, bias);
  EXPECT_THAT(interpret(mixed, {.token_ids = {0, 1, 2}, .positions = {0, 1, 2}}),
              ElementsAre(FloatNear(32, 1e-5F), FloatNear(37.5F, 1e-5F), FloatNear(33, 1e-5F)));
}

}  // namespace
}  // namespace pestle::ir
