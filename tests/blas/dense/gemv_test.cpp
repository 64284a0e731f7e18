#include <bit>

#include "blas/dense/operands.hpp"
#include "blas/dense/products.hpp"
#include "support/floats.hpp"

namespace pestle::blas::dense {
namespace {

/// The definition for a row-major matrix: 16 lanes, in blocks of 4,096 that a tree merges.
float dot_in_lanes(const float* row, const float* x, std::int64_t x_step, std::int64_t length) {
  if (length > 4096) {
    const auto left = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(length - 1));
    return dot_in_lanes(row, x, x_step, left) +
           dot_in_lanes(row + left, x + left * x_step, x_step, length - left);
  }
  float lanes[16] = {};
  for (std::int64_t k = 0; k < length; ++k) lanes[k % 16] = std::fmaf(row[k], x[k * x_step], lanes[k % 16]);
  for (int half = 8; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

void compute_by_definition(const Gemv& product) {
  const auto& [a, x, y, alpha, beta] = product;
  for (std::int64_t i = 0; i < a.rows; ++i) {
    float sum = 0;
    double exact = 0;
    for (std::int64_t k = 0; k < a.columns; ++k) {
      sum = std::fmaf(*a.address(i, k), x.data[k * x.step], sum);
      exact += double{*a.address(i, k)} * x.data[k * x.step];
    }
    if (a.row_major()) sum = dot_in_lanes(a.address(i, 0), x.data, x.step, a.columns);
    ASSERT_NEAR(sum, exact, 1e-6 * a.columns);
    y.data[i * y.step] = finished(sum, alpha, beta, y.data[i * y.step]);
  }
}

template <class Float>
Vector<Float> vector_of(const Matrix<Float>& column, bool backwards) {
  if (backwards) return {column.address(column.rows - 1, 0), column.rows, -column.stride};
  return {column.data, column.rows, column.stride};
}

TEST(Gemv, GivesTheDefinitionsBitsForAnyShapeStepThreadsAndInstructionSet) {
  test::Random random(1);
  std::vector<std::unique_ptr<Team>> teams;
  Blocking blocking = choose_blocking({});
  blocking.thread_work = 1000;
  for (const Isa isa : supported_isas()) teams.push_back(std::make_unique<Team>(isa, 3, blocking));
  teams.push_back(std::make_unique<Team>(supported_isas().back(), 1));

  std::vector<std::pair<std::int64_t, std::int64_t>> shapes{{5, 4097}, {2, 13'000}, {13'000, 5}, {150, 300}};
  for (int edge = 1; edge < 40; ++edge) shapes.emplace_back(edge, 40 - edge);
  for (const auto& [rows, columns] : shapes) {
    for (const Layout layout : {Layout::row_major, Layout::column_major}) {
      const Operand a(random, rows, columns, layout, random.between(0, 3));
      const Operand x(random, columns, 1, Layout::row_major, random.between(0, 1));
      Operand y(random, rows, 1, Layout::row_major, random.between(0, 1));
      const bool backwards = random.chance();
      Gemv product{a.in(),
                   vector_of(x.in(), random.chance()),
                   {},
                   random.chance() ? 1 : 0.7F,
                   random.chance() ? 0 : -1.3F};
      if (product.beta == 0) y.fill(not_a_number);
      Operand expected = y;
      product.y = vector_of(expected.out(), backwards);
      compute_by_definition(product);
      for (const auto& team : teams) {
        Operand result = y;
        product.y = vector_of(result.out(), backwards);
        gemv(product, *team);
        ASSERT_TRUE(test::same_bits(result.values, expected.values)) << rows << " by " << columns;
      }
    }
  }
}

TEST(Gemv, WithNothingToMultiplyOnlyScalesTheOutput) {
  Team team(Isa::portable, 1);
  std::vector<float> y{1, not_a_number, 3};
  gemv({{nullptr, 2, 500}, {nullptr, 500}, {&y[2], 2, -2}, 0, 2}, team);
  gemv({{nullptr, 1, 0}, {nullptr, 0}, {&y[1], 1}, 1, 0}, team);
  EXPECT_TRUE(test::same_bits(y, {{2, 0, 6}}));
}

}  // namespace
}  // namespace pestle::blas::dense
