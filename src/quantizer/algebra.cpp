#include "quantizer/algebra.hpp"

#include <algorithm>
#include <cmath>
#include <exception>
#include <mutex>

namespace pestle::quantizer {
namespace {

/// The rows of one task: whole tiles of 64, and enough to pay for packing the other operand.
constexpr std::int64_t stripe_rows = 192;

Range stripe_of(std::int64_t task, std::int64_t rows) {
  return {task * stripe_rows, std::min((task + 1) * stripe_rows, rows)};
}

void scale_row(const Rows& matrix, std::int64_t row, std::int64_t first, float factor) {
  for (std::int64_t column = first; column < matrix.columns; ++column) *matrix.address(row, column) *= factor;
}

}  // namespace

void Algebra::run(std::int64_t tasks, FunctionRef<void(std::int64_t)> task) {
  if (tasks == 1) return task(0);
  std::mutex mutex;
  std::exception_ptr failure;
  device_.with_threads([&](ThreadPool& pool) {
    pool.run(tasks, [&](std::int64_t index, int /*thread*/) {
      try {
        task(index);
      } catch (const std::exception&) {
        const std::scoped_lock lock(mutex);
        failure = std::current_exception();
      }
    });
  });
  if (failure) std::rethrow_exception(failure);
}

void Algebra::multiply(const blas::Gemm& product) {
  run(ceil_div(product.c.rows, stripe_rows), [&](std::int64_t task) {
    const Range rows = stripe_of(task, product.c.rows);
    multiply_alone({block_of(product.a, rows, {0, product.a.columns}), product.b,
                    block_of(product.c, rows, {0, product.c.columns}), product.alpha, product.beta});
  });
}

void Algebra::add_gram(const Rows& sums, const ConstRows& x, float factor) {
  run(ceil_div(sums.rows, stripe_rows), [&](std::int64_t task) {
    const Range rows = stripe_of(task, sums.rows);
    const Range columns{rows.begin, x.columns};
    multiply_alone({block_of(x, {0, x.rows}, rows).transposed(), block_of(x, {0, x.rows}, columns),
                    block_of(sums, rows, columns), factor, 1});
  });
}

void Algebra::factor(const Rows& matrix, float least_pivot) {
  if (matrix.rows == 1) {
    *matrix.data = std::max(least_pivot, *matrix.data);
    return scale_row(matrix, 0, 0, 1 / std::sqrt(*matrix.data));
  }
  const Range first{0, matrix.rows / 2};
  const Rows rest = block_of(matrix, {first.end, matrix.rows}, {first.end, matrix.columns});
  factor(block_of(matrix, first, {0, matrix.columns}), least_pivot);
  add_gram(rest, block_of(read_only(matrix), first, {first.end, matrix.columns}), -1);
  factor(rest, least_pivot);
}

void Algebra::solve_rows(const Rows& factored, Range rows) {
  const Range sides{factored.rows, factored.columns};
  if (rows.size() == 1)
    return scale_row(factored, rows.begin, sides.begin, 1 / *factored.address(rows.begin, rows.begin));
  const Range first{rows.begin, rows.begin + rows.size() / 2};
  const Range second{first.end, rows.end};
  solve_rows(factored, second);
  multiply({block_of(read_only(factored), first, second), block_of(read_only(factored), second, sides),
            block_of(factored, first, sides), -1, 1});
  solve_rows(factored, first);
}

}  // namespace pestle::quantizer
