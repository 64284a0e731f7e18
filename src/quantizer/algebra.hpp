// Dense linear algebra in fp32, with the same bits on every processor and for any number of threads.
#pragma once

#include <cstdint>
#include <vector>

#include "base/integers.hpp"
#include "blas/dense/products.hpp"
#include "cpu/cpu_device.hpp"

namespace pestle::quantizer {

using Rows = blas::Matrix<float>;
using ConstRows = blas::Matrix<const float>;

template <class Float>
blas::Matrix<Float> block_of(const blas::Matrix<Float>& matrix, Range rows, Range columns) {
  return {matrix.address(rows.begin, columns.begin), rows.size(), columns.size(), matrix.layout,
          matrix.stride};
}

inline ConstRows read_only(const Rows& matrix) {
  return {matrix.data, matrix.rows, matrix.columns, matrix.layout, matrix.stride};
}

/// A row-major matrix that starts as zeros.
struct OwnedRows {
  OwnedRows(std::int64_t row_count, std::int64_t column_count)
      : rows(row_count), columns(column_count), values(rows * columns) {}

  Rows view() { return {values.data(), rows, columns}; }
  ConstRows read() const { return {values.data(), rows, columns}; }
  float* operator[](std::int64_t row) { return &values[row * columns]; }
  const float* operator[](std::int64_t row) const { return &values[row * columns]; }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<float> values;
};

/// It works on a device's threads.
class Algebra {
 public:
  explicit Algebra(cpu::CpuDevice& device) : device_(device), alone_(device.isa(), 1) {}

  cpu::CpuDevice& device() const { return device_; }
  /// A task's exception is thrown once all have ended.
  void run(std::int64_t tasks, FunctionRef<void(std::int64_t task)> task);

  void multiply(const blas::Gemm& product);
  /// From within a task.
  void multiply_alone(const blas::Gemm& product) { blas::dense::gemm(product, alone_); }

  /// Adds `factor` times x^T x to the upper triangle of `sums`, and to all of each 64 x 64 tile on its
  /// diagonal. If `sums` has fewer rows than `x` has columns, they are the first rows of that product.
  void add_gram(const Rows& sums, const ConstRows& x, float factor = 1);

  /// Turns the upper triangle of a symmetric A into R, where A = R^T R, and any columns B beside it into
  /// R^-T B. No pivot is taken for less than `least_pivot`, whatever rounding has done to it.
  void factor(const Rows& matrix, float least_pivot);
  /// After that, turns those columns into A^-1 B.
  void solve(const Rows& factored) { solve_rows(factored, {0, factored.rows}); }

 private:
  void solve_rows(const Rows& factored, Range rows);

  cpu::CpuDevice& device_;
  blas::dense::Team alone_;
};

}  // namespace pestle::quantizer
