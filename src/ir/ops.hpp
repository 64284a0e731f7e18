// The vocabulary that models and rewrite rules are written in.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/node.hpp"

namespace pestle::ir {

Value input(Input which);
/// A row-major matrix.
Value constant(std::vector<float> values, std::int64_t rows = 1);
Value scalar(float value);

Value transpose(const Value& matrix);
/// The rows of each part in turn.
Value stack(std::vector<Value> parts);
Value slice(const Value& x, Range columns);
/// Row i of the result is row indices[i] of the table.
Value gather(const Value& table, const Value& indices);
/// The same, from a constant that holds only those `rows` of a table. Any other index gives zeros.
Value gather_part(const Value& part, const Value& indices, Range rows);
/// Lets a back end round a matrix of weights to 4, 6 or 8 bits, and the inputs of its products to 8. The
/// interpreter rounds nothing, which makes it the measure of what is lost.
Value quantize(const Value& matrix, int bits);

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
Value sqrt(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value activate(Activation activation, const Value& x);
Value to_float(const Value& integers);
Value row_sum(const Value& x);
/// Every element becomes the sum over its head.
Value head_sum(const Value& x, std::int64_t head_size);

/// A linear node's operands by name. `bias` and `residual` may be null.
struct Linear {
  Value x;
  Value weight;
  Value bias;
  Activation activation = Activation::none;
  bool gated = false;
  Value residual;

  static Linear of(const Value& node);
  Value node() const;
};

/// x * weight^T.
Value linear(const Value& x, const Value& weight);

/// With n cosines and sines, turns the pair (i, i + n) of every head by the angle in their column i. A head
/// has 2n columns, unless `head_size` gives it more, which stay as they are.
Value rope(const Value& x, const Value& cosines, const Value& sines, std::int64_t head_size = 0);

/// Each token's query heads attend to the keys and values of its own sequence, up to its own position.
Value attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options);

/// One row for each sequence, whose output index says where to start. The modes' results are side by side.
Value pool(const Value& x, std::vector<Pooling> modes);

/// The constants whose rows make up a matrix of weights.
std::vector<Constant> parts_of(const Value& matrix);

/// A region, or a linear node's epilogue, spelled out in primitives; any other node as it is.
Value definition(const Value& node);

}  // namespace pestle::ir
