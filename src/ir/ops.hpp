// The vocabulary that models and rewrite rules are written in. A whole operation with options of its own has
// a header in ops/.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/weight_format.hpp"
#include "blas/activation.hpp"
#include "ir/layout.hpp"
#include "ir/node.hpp"
#include "ir/signature.hpp"

namespace pestle::ir {

/// An array that the caller of a program holds. Two are the same only if they are one object.
struct Argument {
  std::string name;
  Shape shape;
  DType type = DType::f32;
  std::vector<std::int32_t> integers;  ///< If it is a constant, which the program passes itself.
};

struct HeadOptions {
  std::int64_t head_size = 0;

  bool operator==(const HeadOptions&) const = default;
};

struct Batches {
  std::int64_t count = 1;

  bool operator==(const Batches&) const = default;
};

Value input(Input which);
bool is_input(const Value& node, Input which);
/// The step's `StepInputs::features`, with so many values in a row. A graph has one width for them.
Value features(std::int64_t columns);
/// A row-major matrix.
Value constant(std::vector<float> values, std::int64_t rows = 1);
Value scalar(float value);

Value transpose(const Value& matrix);
/// The rows of each part in turn. A stack of constants serves wherever a matrix of weights does.
Value stack(const std::vector<Value>& parts);
/// A stack's parts, none of which is a stack; or else the matrix itself. It looks through `quantize`.
std::span<const Value> pieces_of(const Value& matrix);
/// Whether it is a constant, or a stack of them.
bool is_stored(const Value& matrix);
Value slice(const Value& x, Range columns);
/// Row i of the result is row indices[i] of the table.
Value gather(const Value& table, const Value& indices);
/// The same, from a constant that holds only those `rows` of a table. Any other index gives zeros.
Value gather_part(const Value& part, const Value& indices, Range rows);
/// Whether it looks the step's tokens up in a constant.
bool is_token_embedding(const Value& node);
/// Lets a back end round a matrix of weights to that format, and the inputs of its products to 8 bits. The
/// interpreter rounds nothing, which makes it the measure of what is lost.
Value quantize(const Value& matrix, const WeightFormat& coding);

/// The same values in the same order.
Value reshape(const Value& x, std::int64_t columns);
/// The values at `layout`, whose last axis runs along the result's rows. Two of these become one if they can.
Value rearrange(const Value& x, const Layout& layout);
/// Side by side. A part may have one row.
Value join(std::vector<Value> parts);

/// An operand may have one row or one column. The second may also be a vector that repeats along the row.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
inline Value operator+(const Value& a, float b) { return a + scalar(b); }
inline Value operator/(float a, const Value& b) { return scalar(a) / b; }
Value sqrt(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value activate(Activation activation, const Value& x);
Value to_float(const Value& integers);
Value row_sum(const Value& x);
/// Every element becomes the sum over its head.
Value head_sum(const Value& x, std::int64_t head_size);

/// Multiplies each head of a row by its own factor. `factors` has a column for each head.
Value scale_heads(const Value& x, const Value& factors);

/// The constants whose rows make up a matrix of weights.
std::vector<Constant> parts_of(const Value& matrix);

}  // namespace pestle::ir
