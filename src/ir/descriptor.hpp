// All that there is to know about an operation, but for its kernels. Each file in ops/ fills one in.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "ir/node.hpp"

namespace pestle::ir {

/// How much of its inputs one value of a result depends on.
enum class Extent : std::uint8_t {
  element,        ///< Those at the same place.
  moved_element,  ///< One, which may be anywhere.
  row,
  sequence,  ///< Other tokens' rows too.
  matrix,
};

/// Where a result's values are: given from outside the plan, in the first input's memory, or in its own.
enum class Storage : std::uint8_t { given, view, computed };

struct Cell {
  std::int64_t row = 0;
  std::int64_t column = 0;
};

/// What a recurrent operation keeps of a sequence, in equal blocks that can be worked on apart.
struct StateShape {
  std::int64_t blocks = 0;
  std::int64_t values = 0;        ///< Of a block.
  std::int64_t token_values = 0;  ///< What a block needs of a token's inputs, to read it again.
};

class Operands;

/// What the interpreter computes: one value of the result, or all of them, row by row.
using Meaning = std::variant<double (*)(const Operands&, Cell), std::vector<float> (*)(const Operands&)>;

/// What passes may want to know. One that is left out is the cautious one: they then split and quantize
/// nothing.
struct Properties {
  /// The node spelled out in simpler operations, or itself. Where they differ, this is its meaning.
  Value (*definition)(const Value&) = nullptr;
  /// The name with the options that matter, such as `linear+bias`.
  std::string (*label)(const Node&) = nullptr;
  DType (*type)(const Node&) = nullptr;  ///< By default F32.
  bool takes_integers = false;
  Storage storage = Storage::computed;
  /// Whether it finds its first input's values by their number, so that rows can have no gaps.
  bool reads_flat = false;
  /// Which inputs are matrices to multiply by, and so are packed and may be quantized.
  Range weights;
  /// Set if each head of the result needs only that head of the first input, so that ranks can share them.
  std::int64_t (*head_size)(const Node&) = nullptr;
  /// Which of the other inputs have a column for each of those heads.
  Range per_head;
  /// Which of the model's layers it is, if it mixes tokens.
  int (*layer)(const Node&) = nullptr;
  /// Set, with `layer`, if it carries a state from token to token.
  StateShape (*state)(const Node&) = nullptr;
  /// The input whose columns are about as large as the result's, for a quantizer's estimates.
  std::optional<int> as_loud_as;
  /// What one value costs in a region, counted in additions.
  int operations = 1;
};

struct Descriptor : Properties {
  /// It also checks the inputs, with `require`.
  using ShapeRule = Shape (*)(const Node&);

  Descriptor(std::string_view called, Extent extent, ShapeRule rule, Meaning values,
             const Properties& properties = {})
      : Properties(properties), name(called), reads(extent), shape(rule), meaning(values) {}

  std::string_view name;
  Extent reads;
  ShapeRule shape;
  Meaning meaning;
};

/// Specialized by the operation's file. The program does not link without it.
template <Op>
Descriptor describe();
/// Those that are a formula of one value or two share a function.
Descriptor describe_formula(Op op);

const Descriptor& descriptor(Op op);
/// The inputs that its `Properties::weights` name.
std::span<const Value> weights_of(const Node& node);

// For shape rules.

/// Throws an error that names the operation and its inputs' shapes.
void require(bool holds, const Node& node, std::string_view rule);
/// The rows that the inputs have, but for those with one row.
Rows broadcast_rows(const Node& node);
/// Of the first input, whose rows must be fixed.
const Shape& fixed_shape(const Node& node);
/// Of the first input, whose rows must hold whole heads.
Shape shape_of_heads(const Node& node);
/// From the node's `HeadOptions`.
std::int64_t head_size_of(const Node& node);

}  // namespace pestle::ir
