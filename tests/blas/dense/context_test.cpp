// The public interface, through the shared library.
#include <thread>

#include "blas/dense/operands.hpp"
#include "support/floats.hpp"
#include "support/helpers.hpp"

namespace pestle::blas {
namespace {

using test::error_of;
using testing::HasSubstr;

TEST(Context, Multiplies) {
  const float a[] = {1, 2, 3, 4, 5, 6};
  const Matrix<const float> matrix{a, 2, 3};
  Context context;
  std::vector<float> c(4, 1);
  context.gemm({matrix, matrix.transposed(), {c.data(), 2, 2}, 2, 10});
  EXPECT_THAT(c, testing::ElementsAre(38, 74, 74, 164));
  context.gemv({matrix, {&a[2], 3, -1}, {c.data(), 2, 2}});
  EXPECT_THAT(c, testing::ElementsAre(10, 74, 28, 164));
  context.gemm_batch(
      {{{{a, 1, 1}, {a, 1, 2}, {c.data(), 1, 2}}, {{&a[4], 2, 1}, {&a[1], 1, 1}, {&c[2], 2, 1}}}});
  EXPECT_THAT(c, testing::ElementsAre(1, 2, 10, 12));
}

TEST(Context, NamesWhatIsWrongAndComputesNothing) {
  const float a[6] = {};
  std::vector<float> c(4, 1);
  const Gemm good{{a, 2, 3}, {a, 3, 2}, {c.data(), 2, 2}};
  Context context;
  const auto refusal = [&](const Gemm& product) { return error_of([&] { context.gemm(product); }); };
  EXPECT_THAT(refusal({good.a, good.a, good.c}), HasSubstr("a (2 by 3) times b (2 by 3)"));
  EXPECT_THAT(refusal({good.a, {a, 3, 2, Layout::column_major, 2}, good.c}), HasSubstr("stride of b is 2"));
  EXPECT_THAT(refusal({{a, -2, 3}, good.b, good.c}), HasSubstr("a cannot be -2 by 3"));
  EXPECT_THAT(refusal({good.a, good.b, {nullptr, 2, 2}}), HasSubstr("c has no data"));
  EXPECT_THAT(error_of([&] { context.gemv({good.a, {a, 3, 0}, {c.data(), 2}}); }), HasSubstr("step of x"));
  EXPECT_THAT(error_of([&] { context.gemv({good.a, {a, 3}, {c.data(), 3}}); }),
              HasSubstr("cannot give y (3)"));
  EXPECT_THAT(error_of([&] { context.gemm_batch({{good, {good.a, good.a, good.c}}}); }),
              HasSubstr("product 1 "));
  EXPECT_THAT(c, testing::Each(1));
}

TEST(Context, TakesThreadsFromItsOptionsAndThenFromTheEnvironment) {
  ::setenv("PESTLE_BLAS_THREADS", "5", 1);
  EXPECT_EQ(Context().threads(), 5);
  EXPECT_EQ(Context({.threads = 3}).threads(), 3);
  ::setenv("PESTLE_BLAS_THREADS", "5x", 1);
  EXPECT_THAT(error_of([] { const Context context; }), HasSubstr("PESTLE_BLAS_THREADS"));
  ::unsetenv("PESTLE_BLAS_THREADS");
  EXPECT_THAT(error_of([] { const Context context({.threads = 0}); }), HasSubstr("threads"));
  EXPECT_THAT(error_of([] { const Context context({.isa = "mmx"}); }), HasSubstr("mmx"));
}

TEST(Context, ServesManyCallersAtOnce) {
  test::Random random(1);
  const Operand a(random, 70, 130);
  const Operand b(random, 130, 140);
  Operand expected(random, 70, 140);
  Context({.threads = 1}).gemm({a.in(), b.in(), expected.out()});
  Context context({.threads = 2});
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&, c = expected]() mutable {
      for (int round = 0; round < 5; ++round) {
        c.fill(not_a_number);
        context.gemm({a.in(), b.in(), c.out()});
        EXPECT_TRUE(test::same_bits(c.values, expected.values));
      }
    });
  }
}

}  // namespace
}  // namespace pestle::blas
