// The graph: immutable nodes that refer to their inputs. A graph is simply its result's Value.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/file.hpp"
#include "base/function_ref.hpp"
#include "base/integers.hpp"
#include "base/matrix_view.hpp"
#include "blas/activation.hpp"
#include "ir/layout.hpp"
#include "ir/op.hpp"
#include "ir/shift.hpp"

namespace pestle {
struct LowRankUpdate;
}  // namespace pestle

namespace pestle::ir {

/// A number of rows: fixed, or one of the two counts that each step chooses.
struct Rows {
  enum class Kind : std::uint8_t { fixed, tokens, outputs };

  Kind kind = Kind::fixed;
  std::int64_t count = 1;

  bool operator==(const Rows&) const = default;
};

inline constexpr Rows token_rows{Rows::Kind::tokens, 0};
inline constexpr Rows output_rows{Rows::Kind::outputs, 0};

/// Every value is a matrix. A vector is one row, and a scalar one row of one column.
struct Shape {
  Rows rows;
  std::int64_t columns = 1;

  /// If the rows are fixed.
  std::int64_t count() const { return rows.count * columns; }
  bool operator==(const Shape&) const = default;
};

/// What a step provides: a flat list of tokens from any number of sequences, and which of them need logits.
/// A token's type says which text of a pair it is from, and its position id is its row in an encoder's table.
enum class Input : std::uint8_t { token_ids, positions, output_indices, token_types, position_ids };

/// An array that the caller of a program holds. Two are the same only if they are one object.
struct Argument {
  std::string name;
  Shape shape;
  DType type = DType::f32;
  std::vector<std::int32_t> integers;  ///< If it is a constant, which the program passes itself.
};

struct Constant {
  MatrixView view;
  /// Exactly one of these keeps the view's bytes alive.
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const std::vector<float>> values;
  std::string name;                             ///< The checkpoint's tensor, for messages.
  std::shared_ptr<const LowRankUpdate> update;  ///< What an adapter adds to the view.

  bool operator==(const Constant& other) const;
  /// Throws, naming the tensor, if a value is NaN or infinite.
  void require_finite() const;
};

/// activation(x * weight^T + bias) + residual. The node's inputs are those four, less the absent ones.
struct LinearOptions {
  bool has_bias = false;
  Activation activation = Activation::none;
  /// The first half of the product is activated, and multiplies the second half.
  bool gated = false;
  bool has_residual = false;

  bool operator==(const LinearOptions&) const = default;
};

struct Quantization {
  int bits = 8;

  bool operator==(const Quantization&) const = default;
};

struct AttentionOptions {
  int layer = 0;  ///< Whose cached keys and values these are.
  std::int64_t head_size = 0;
  float scale = 1;
  /// If not 0, a token sees only this many: itself and those just before it.
  std::int64_t window = 0;
  /// If false, a token sees its whole sequence, which must be in one step, and nothing is cached.
  bool causal = true;

  bool operator==(const AttentionOptions&) const = default;
};

struct HeadOptions {
  std::int64_t head_size = 0;

  bool operator==(const HeadOptions&) const = default;
};

struct Batches {
  std::int64_t count = 1;

  bool operator==(const Batches&) const = default;
};

/// Takes a value as [outer][length][inner], and makes one of every `block` along the middle. The last block
/// may be short.
struct Reduction {
  Op combine = Op::add;  ///< Or `maximum`.
  std::int64_t length = 1;
  std::int64_t inner = 1;
  std::int64_t block = 1;

  std::int64_t blocks() const { return ceil_div(length, block); }
  bool operator==(const Reduction&) const = default;
};

/// Each token goes through the gated feed-forward networks that score highest for it.
struct ExpertOptions {
  std::int64_t experts = 0;
  std::int64_t chosen = 0;
  /// Whether the softmax that weighs the experts is over the chosen ones alone.
  bool normalize = false;
  Activation activation = Activation::none;

  bool operator==(const ExpertOptions&) const = default;
};

/// From a sequence's rows to one. `mean_sqrt` divides the sum by the root of the count, and `weighted_mean`
/// weighs each row by its position, from 1.
enum class Pooling : std::uint8_t { first, max, mean, mean_sqrt, weighted_mean, last };

/// One elementwise or row operation of a fused region. Operands count the region's inputs first, then its
/// steps.
struct RegionStep {
  Op op = Op::add;
  Activation activation = Activation::none;
  std::vector<int> operands;
  std::int64_t columns = 0;
  std::int64_t head_size = 0;  ///< For `head_sum`.

  bool operator==(const RegionStep&) const = default;
};

/// The last step is the result.
using Region = std::vector<RegionStep>;

struct Node;
using Value = std::shared_ptr<const Node>;

/// Between the ranks of a split model. A `sum` or a `send` is of the node's first input. Its other inputs
/// only come before it, so that all ranks exchange in one order.
struct Exchange {
  enum class Kind : std::uint8_t { sum, send, receive };

  Kind kind = Kind::sum;
  /// The other rank; for a `sum`, how many there are.
  int peer = 0;
  /// From the graph that was split: what a `receive` stands for, or the result that a stage's `send` leads
  /// to.
  Value origin;

  bool operator==(const Exchange&) const = default;
};

using Attributes =
    std::variant<std::monostate, Input, Constant, Range, Activation, LinearOptions, Quantization,
                 AttentionOptions, HeadOptions, ExpertOptions, std::vector<Pooling>, Region,
                 std::shared_ptr<const Argument>, Shape, Layout, Shift, Batches, Reduction, Exchange>;

struct Node {
  Op op;
  std::vector<Value> inputs;
  Attributes attributes;
  Shape shape;
  DType type;
  int depth = 0;  ///< Of the longest path to a node with no inputs.

  template <class T>
  const T& get() const {
    return std::get<T>(attributes);
  }
};

/// Makes a node, inferring its shape. Operands that do not fit are an error that names the operation and
/// shapes.
Value make(Op op, std::vector<Value> inputs, Attributes attributes = {});

/// Every node that `result` depends on, inputs before their users and `result` last.
std::vector<Value> topological_order(const Value& result);

/// The same operation on other inputs; the node itself if they are its own.
Value with_inputs(const Value& node, std::vector<Value> inputs);

/// Makes a graph again, inputs first. `replace` gets each node, and the replacements of its inputs.
Value rebuild(const Value& result, FunctionRef<Value(const Value&, std::vector<Value>)> replace);

}  // namespace pestle::ir
