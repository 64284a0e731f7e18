#include <deque>

#include "blas/dense/operands.hpp"
#include "blas/dense/products.hpp"
#include "support/floats.hpp"

namespace pestle::blas::dense {
namespace {

/// So that small matrices have many passes, blocks, copies and tasks.
constexpr Blocking tiny_blocks{
    .depth = 16, .block_floats = 4096, .sums_floats = 4096, .shared_floats = 20'000, .thread_work = 1000};

struct Shape {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

Layout layout_of(int bit) { return bit == 0 ? Layout::row_major : Layout::column_major; }

/// Random operands, and what the definition makes of them: each output is one FMA chain in input order.
class Problem {
 public:
  /// The bits of `layouts` are those of a, b and c.
  Problem(test::Random& random, Shape shape, int layouts)
      : a_(random, shape.rows, shape.depth, layout_of(layouts & 1), random.between(0, 3)),
        b_(random, shape.depth, shape.columns, layout_of(layouts & 2), random.between(0, 3)),
        c_(random, shape.rows, shape.columns, layout_of(layouts & 4), random.between(0, 3)),
        alpha_(random.chance() ? 1 : -0.7F),
        beta_(random.chance() ? 0 : 1.3F),
        expected_(c_),
        result_(c_) {
    if (beta_ == 0) c_.fill(not_a_number);
    const Matrix<const float> a = a_.in();
    const Matrix<const float> b = b_.in();
    const std::int64_t a_step = a.row_major() ? 1 : a.stride;
    const std::int64_t b_step = b.row_major() ? b.stride : 1;
    for (std::int64_t i = 0; i < shape.rows * shape.columns; ++i) {
      const float* row = a.address(i / shape.columns, 0);
      const float* column = b.address(0, i % shape.columns);
      float chain = 0;
      double exact = 0;
      for (std::int64_t k = 0; k < shape.depth; ++k) {
        chain = std::fmaf(row[k * a_step], column[k * b_step], chain);
        exact += double{row[k * a_step]} * column[k * b_step];
      }
      float& out = *expected_.out().address(i / shape.columns, i % shape.columns);
      exact = alpha_ * exact + double{beta_} * out;
      out = finished(chain, alpha_, beta_, out);
      error_ = std::max(error_, std::abs(out - exact) / (shape.depth + 1));
    }
  }

  /// With the output as it was at first.
  Gemm start() {
    result_ = c_;
    return {a_.in(), b_.in(), result_.out(), alpha_, beta_};
  }

  /// The gaps in the output count too.
  testing::AssertionResult is_solved() const {
    if (error_ > 1e-6)
      return testing::AssertionFailure() << "the chain is " << error_ << " from double precision";
    return test::same_bits(result_.values, expected_.values);
  }

 private:
  Operand a_, b_, c_;
  float alpha_;
  float beta_;
  Operand expected_;
  Operand result_;
  double error_ = 0;
};

class Gemms : public testing::Test {
 protected:
  Gemms() {
    for (const Isa isa : supported_isas()) teams_.emplace_back(isa, teams_.size() + 2, tiny_blocks);
    teams_.emplace_back(supported_isas().back(), 1, tiny_blocks);
    teams_.emplace_back(supported_isas().back(), 2);
  }

  void check(Shape shape, int layouts) {
    Problem problem(random_, shape, layouts);
    for (std::size_t team = 0; team < teams_.size(); ++team) {
      gemm(problem.start(), teams_[team]);
      ASSERT_TRUE(problem.is_solved()) << shape.rows << " by " << shape.columns << " by " << shape.depth
                                       << ", layouts " << layouts << ", team " << team;
    }
  }

  void check_every_layout(std::initializer_list<Shape> shapes) {
    for (const Shape shape : shapes) {
      for (int layouts = 0; layouts < 8; ++layouts) check(shape, layouts);
    }
  }

  test::Random random_{1};
  std::deque<Team> teams_;
};

TEST_F(Gemms, EveryTileEdge) {
  for (int columns = 1; columns <= 80; ++columns) {
    for (int rows = 1; rows <= 9; ++rows)
      check({rows, columns, random_.between(1, 9)}, random_.between(0, 7));
  }
}

TEST_F(Gemms, Small) { check_every_layout({{1, 1, 1}, {16, 64, 17}, {31, 33, 35}, {5, 100, 70}}); }

TEST_F(Gemms, OneRowOrColumn) {
  check_every_layout({{1, 300, 141}, {1, 9000, 7}, {1, 1, 5000}, {259, 1, 130}, {17, 1, 700}});
}

TEST_F(Gemms, FewRows) { check_every_layout({{2, 257, 19}, {6, 320, 33}, {7, 300, 70}, {20, 263, 45}}); }

TEST_F(Gemms, FewRowsAtTheirMost) {
  check({64, 270, 67}, 0);
  check({270, 64, 130}, 1);
}

TEST_F(Gemms, FewColumns) { check_every_layout({{150, 3, 290}, {140, 17, 67}, {900, 5, 40}}); }

TEST_F(Gemms, FewInputs) { check_every_layout({{140, 150, 1}, {70, 333, 5}}); }

TEST_F(Gemms, FewOutputs) { check_every_layout({{3, 2, 3000}, {13, 21, 600}, {9, 32, 300}}); }

TEST_F(Gemms, Blocked) { check_every_layout({{67, 131, 50}}); }

TEST_F(Gemms, SharedCopies) {
  check({70, 1030, 18}, 0);
  check({450, 270, 17}, 1);
}

TEST_F(Gemms, RandomShapes) {
  for (int round = 0; round < 60; ++round) {
    std::int64_t edges[] = {random_.between(129, 400), random_.between(1, 40), random_.between(1, 12)};
    std::swap(edges[0], edges[random_.between(0, 2)]);
    std::swap(edges[1], edges[random_.between(0, 2)]);
    check({edges[0], edges[1], edges[2]}, random_.between(0, 7));
  }
}

TEST_F(Gemms, ABatchOfMixedShapesAndLayouts) {
  std::deque<Problem> problems;
  for (int i = 0; i < 24; ++i) problems.emplace_back(random_, Shape{1 + i % 7, 1 + 13 * i, 30 - i}, i % 8);
  problems.emplace_back(random_, Shape{60, 140, 50}, 1);
  for (Team& team : teams_) {
    std::vector<Gemm> products(1);
    for (Problem& problem : problems) products.push_back(problem.start());
    gemm_batch(products, team);
    for (const Problem& problem : problems) ASSERT_TRUE(problem.is_solved());
  }
}

TEST(Gemm, WithNothingToMultiplyOnlyScalesTheOutput) {
  Team team(Isa::portable, 1);
  std::vector<float> c{1, 2, 3, not_a_number};
  gemm({{nullptr, 1, 500}, {nullptr, 500, 3}, {c.data(), 1, 3}, 0, 2}, team);
  gemm({{nullptr, 1, 0}, {nullptr, 0, 2}, {c.data(), 1, 2}, not_a_number, -1}, team);
  gemm({{nullptr, 1, 0}, {nullptr, 0, 1}, {&c[3], 1, 1}, 1, 0}, team);
  EXPECT_TRUE(test::same_bits(c, {{-2, -4, 6, 0}}));
}

TEST(Gemm, AnInfiniteInputSpoilsOnlyItsOwnOutputs) {
  test::Random random(2);
  Operand a(random, 131, 20);
  const Operand b(random, 20, 21);
  Operand c(random, 131, 21);
  *a.out().address(7, 3) = std::numeric_limits<float>::infinity();
  Team team(supported_isas().back(), 2, tiny_blocks);
  gemm({a.in(), b.in(), c.out()}, team);
  for (std::size_t i = 0; i < c.values.size(); ++i) ASSERT_EQ(std::isfinite(c.values[i]), i / 21 != 7) << i;
}

TEST(Blocking, SuitsEveryKernelWhateverTheCaches) {
  for (const CacheSizes caches :
       {cache_sizes(), CacheSizes{0, 0, 0}, CacheSizes{1 << 20, 0, 0}, CacheSizes{1, 1 << 30, 1}}) {
    const Blocking blocking = choose_blocking(caches);
    EXPECT_EQ(blocking.depth % line_floats, 0);
    EXPECT_GT(blocking.depth, 0);
    EXPECT_GE(blocking.block_floats, std::max<std::int64_t>(blocking.depth, 64) * max_tile_width);
    EXPECT_GE(blocking.sums_floats, blocking.block_floats);
  }
  EXPECT_GT(choose_blocking({.level2 = 1 << 20}).block_floats, choose_blocking({}).block_floats);
}

}  // namespace
}  // namespace pestle::blas::dense
