// What an operation's meaning is written with.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "blas/activation.hpp"
#include "ir/descriptor.hpp"
#include "ir/interpreter.hpp"

namespace pestle::ir {

struct Matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<float> values;

  /// Broadcasts along a dimension of one, and repeats a narrow vector.
  double operator()(std::int64_t row, std::int64_t column) const {
    return values.at((rows == 1 ? 0 : row) * columns + (column < columns ? column : column % columns));
  }
  double operator()(Cell at) const { return (*this)(at.row, at.column); }
};

class Interpreter;

/// The values of a node's inputs, each computed when it is first asked for.
class Operands {
 public:
  Operands(Interpreter& interpreter, const Value& of, const StepInputs& inputs, const ArgumentValues& arrays)
      : node(of), step(inputs), arguments(arrays), interpreter_(interpreter), known_(of->inputs.size()) {}

  const Matrix& operator[](std::size_t input) const {
    if (known_[input] == nullptr) known_[input] = &evaluate(node->inputs[input]);
    return *known_[input];
  }
  /// Any other value of the same step.
  const Matrix& evaluate(const Value& value) const;
  /// The number of one of the result's values, counted row by row.
  std::int64_t index(Cell at) const { return at.row * node->shape.columns + at.column; }
  /// The tokens of the sequence that this one is in.
  Range sequence_of(std::int64_t token) const;

  const Value& node;
  const StepInputs& step;
  const ArgumentValues& arguments;

 private:
  Interpreter& interpreter_;
  mutable std::vector<const Matrix*> known_;
};

/// Of `term(0)` to `term(count - 1)`, in that order.
double sum_of(std::int64_t count, const auto& term) {
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

double activated(Activation activation, double x);

/// NaN wins, and 0 is above -0.
inline double larger(double a, double b) {
  return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
}

}  // namespace pestle::ir
