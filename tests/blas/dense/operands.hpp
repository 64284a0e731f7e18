#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "pestle/blas.hpp"
#include "support/random.hpp"

namespace pestle::blas {

inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// A random matrix that ends where its memory does, so that a sanitizer sees any read past it.
class Operand {
 public:
  Operand(test::Random& random, std::int64_t rows, std::int64_t columns, Layout layout = Layout::row_major,
          std::int64_t gap = 0)
      : shape_{nullptr, rows, columns, layout} {
    shape_.stride += gap;
    const std::int64_t lines = shape_.row_major() ? rows : columns;
    values = random.normal(lines == 0 ? 0 : lines * shape_.stride - gap);
  }

  Matrix<const float> in() const {
    return {values.data(), shape_.rows, shape_.columns, shape_.layout, shape_.stride};
  }
  Matrix<float> out() { return {values.data(), shape_.rows, shape_.columns, shape_.layout, shape_.stride}; }

  /// Leaves the gaps alone.
  void fill(float value) {
    const Matrix<float> matrix = out();
    for (std::int64_t i = 0; i < matrix.rows * matrix.columns; ++i)
      *matrix.address(i / matrix.columns, i % matrix.columns) = value;
  }

  std::vector<float> values;

 private:
  Matrix<float> shape_;
};

/// alpha * sum + beta * old, by the rule that every product shares.
inline float finished(float sum, float alpha, float beta, float old) {
  return beta == 0 ? alpha * sum : alpha * sum + beta * old;
}

}  // namespace pestle::blas
