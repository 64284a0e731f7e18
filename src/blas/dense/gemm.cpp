// Chooses the method for each product.
#include "blas/dense/methods.hpp"
#include "blas/dense/products.hpp"

namespace pestle::blas::dense {
namespace {

/// Rows of `b` that are shorter than this make poor streams.
constexpr std::int64_t min_streamed_columns = 256;
/// Up to this many rows, turning the outputs round beats packing a column-major `b`.
constexpr std::int64_t max_swapped_rows = 256;
/// A product with this many threads' work for each thread keeps them all busy by itself.
constexpr double shares_to_run_singly = 32;

/// Multiply-adds, or as many as would take as long: a thin product waits for memory.
double work_of(const Gemm& product) {
  const auto at_least_8 = [](std::int64_t edge) {
    return static_cast<double>(std::max<std::int64_t>(edge, 8));
  };
  return at_least_8(product.c.rows) * at_least_8(product.c.columns) * at_least_8(product.a.columns);
}

Gemm with_row_major_output(const Gemm& product) {
  return product.c.row_major() ? product : transposed(product);
}

void scale(const Matrix<float>& c, float beta) {
  if (beta == 1) return;
  for (std::int64_t row = 0; row < c.rows; ++row) {
    float* values = c.address(row, 0);
    for (std::int64_t j = 0; j < c.columns; ++j) values[j] = beta == 0 ? 0 : beta * values[j];
  }
}

/// Finishes a product that needs neither threads nor a workspace.
bool try_multiply_at_once(const Gemm& product, const Kernels& kernels) {
  if (product.c.rows == 0 || product.c.columns == 0) return true;
  if (product.alpha != 0 && product.a.columns > 0) return try_multiply_small(product, kernels);
  scale(product.c, product.beta);
  return true;
}

bool has_few_rows(const Gemm& product) {
  return product.c.rows <= max_few_rows && product.c.columns >= min_streamed_columns && product.b.row_major();
}

/// Whether the transposed product can leave the large operand where it is, and this one cannot.
bool is_better_transposed(const Gemm& product) {
  const std::int64_t rows = product.c.rows;
  const std::int64_t columns = product.c.columns;
  if (product.a.columns < 2 * std::min(rows, columns)) return false;
  if (rows < columns) return rows <= max_swapped_rows && !product.b.row_major();
  return has_few_rows(transposed(product));
}

void multiply_row(const Gemm& product, const Crew& crew) {
  multiply_vector(
      {product.b.transposed(), row_of(product.a, 0), row_of(product.c, 0), product.alpha, product.beta},
      crew);
}

void multiply(const Gemm& given, const Crew& crew) {
  if (given.c.rows == 1 && given.c.columns >= line_floats) return multiply_row(given, crew);
  if (given.c.columns == 1 && given.c.rows >= line_floats) return multiply_row(transposed(given), crew);
  const Gemm product = is_better_transposed(given) ? transposed(given) : given;
  if (has_few_rows(product)) return multiply_few_rows(product, crew);
  multiply_blocked(product, crew);
}

}  // namespace

void gemm(const Gemm& product, Team& team) {
  const Gemm upright = with_row_major_output(product);
  if (try_multiply_at_once(upright, team.kernels())) return;
  team.run(work_of(upright), [&](const Crew& crew) { multiply(upright, crew); });
}

void gemm_batch(std::span<const Gemm> products, Team& team) {
  const double large = shares_to_run_singly * team.threads() * team.blocking().thread_work;
  const auto runs_singly = [&](const Gemm& product) {
    return std::ssize(products) < team.threads() || work_of(product) >= large;
  };
  double shared_work = 0;
  for (const Gemm& product : products) {
    if (runs_singly(product)) {
      gemm(product, team);
    } else {
      shared_work += work_of(product);
    }
  }
  if (shared_work == 0) return;
  team.run(shared_work, [&](const Crew& crew) {
    const std::int64_t tasks = std::min<std::int64_t>(std::ssize(products), 32 * crew.threads);
    crew.run(tasks, [&](std::int64_t task, const Crew& alone) {
      const Range some = even_part(std::ssize(products), tasks, task);
      for (const Gemm& product : products.subspan(some.begin, some.size())) {
        if (runs_singly(product)) continue;
        const Gemm upright = with_row_major_output(product);
        if (!try_multiply_at_once(upright, alone.kernels)) multiply(upright, alone);
      }
    });
  });
}

}  // namespace pestle::blas::dense
