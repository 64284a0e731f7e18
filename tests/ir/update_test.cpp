// Constants that an adapter adds to.
#include "base/low_rank_update.hpp"
#include "ir/constant_values.hpp"
#include "ir/interpreter.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::ir {
namespace {

std::vector<float> merged(const Constant& constant, int threads) {
  ThreadPool pool(threads);
  const LoadedMatrix matrix(constant, DType::f32, pool);
  std::vector<float> values(constant.view.rows * constant.view.columns);
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = matrix.view().at(i / constant.view.columns, i % constant.view.columns);
  return values;
}

TEST(Update, IsMergedAsTheInterpreterHasItWithAnyNumberOfThreads) {
  test::Random random(1);
  for (const auto& [rows, rank, columns] : {std::array{1, 1, 5}, {300, 7, 45}, {5, 16, 130}}) {
    const Constant left = constant(random.normal(rows * rank), rows)->get<Constant>();
    const Constant right = constant(random.normal(rank * columns), columns)->get<Constant>();
    const Constant plain = constant(random.normal(rows * columns), rows)->get<Constant>();
    Constant adapted = plain;
    adapted.update = std::make_shared<LowRankUpdate>(LowRankUpdate{left.view, right.view.transposed(), 0.3F});
    const Value spelled_out =
        make(Op::constant, {}, plain) +
        linear(make(Op::constant, {}, left), make(Op::constant, {}, right)) * scalar(0.3F);

    EXPECT_FALSE(adapted == plain);
    EXPECT_TRUE(test::all_close(interpret(make(Op::constant, {}, adapted)), interpret(spelled_out), 1e-6F));
    EXPECT_TRUE(test::all_close(merged(adapted, 1), interpret(spelled_out), 2e-6F));
    EXPECT_TRUE(test::all_close(merged(transposed(adapted), 1), interpret(transpose(spelled_out)), 2e-6F));
    EXPECT_TRUE(test::same_bits(merged(adapted, 3), merged(adapted, 1)));
  }
}

}  // namespace
}  // namespace pestle::ir
