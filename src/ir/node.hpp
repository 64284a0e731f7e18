// The graph: immutable nodes that refer to their inputs. A graph is simply its result's Value.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <typeinfo>
#include <vector>

#include "base/file.hpp"
#include "base/function_ref.hpp"
#include "base/integers.hpp"
#include "base/matrix_view.hpp"
#include "ir/op.hpp"

namespace pestle {
struct CodedMatrix;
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

inline constexpr Rows one_row{};
inline constexpr Rows token_rows{Rows::Kind::tokens, 0};
inline constexpr Rows output_rows{Rows::Kind::outputs, 0};

/// Every value is a matrix. A vector is one row, and a scalar one row of one column.
struct Shape {
  Rows rows;
  std::int64_t columns = 1;

  bool is_fixed() const { return rows.kind == Rows::Kind::fixed; }
  /// If the rows are fixed.
  std::int64_t count() const { return rows.count * columns; }
  bool operator==(const Shape&) const = default;
};

struct Constant {
  MatrixView view;
  /// Exactly one of these keeps the view's bytes alive.
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const std::vector<float>> values;
  std::string name;                             ///< The checkpoint's tensor, for messages.
  std::shared_ptr<const LowRankUpdate> update;  ///< What an adapter adds to the view.
  /// Set if the file has it quantized. The view then gives only its shape, and where its codes start.
  std::shared_ptr<const CodedMatrix> coded;

  bool operator==(const Constant& other) const;
  /// Throws, naming the tensor, if a value is NaN or infinite.
  void require_finite() const;
};

struct Node;
using Value = std::shared_ptr<const Node>;

/// An operation's options. They may be of any type that can be compared, so each is declared with its
/// operation.
class Attributes {
 public:
  Attributes() = default;
  template <class T>
  Attributes(T options) : options_(std::make_shared<const T>(std::move(options))), type_(&comparison<T>) {}

  /// Null if they have another type.
  template <class T>
  const T* find() const {
    return type_ == &comparison<T> ? static_cast<const T*>(options_.get()) : nullptr;
  }

  bool operator==(const Attributes& other) const {
    return options_ == other.options_ ||
           (type_ == other.type_ && (*type_)(options_.get(), other.options_.get()));
  }

 private:
  using Equal = bool (*)(const void*, const void*);
  /// Its address also stands for the type.
  template <class T>
  static constexpr Equal comparison =
      [](const void* a, const void* b) { return *static_cast<const T*>(a) == *static_cast<const T*>(b); };

  std::shared_ptr<const void> options_;
  const Equal* type_ = nullptr;
};

struct Node {
  Op op;
  std::vector<Value> inputs;
  Attributes attributes;
  Shape shape;
  DType type;
  int depth = 0;  ///< Of the longest path to a node with no inputs.

  template <class T>
  const T& get() const {
    const T* options = attributes.find<T>();
    return options != nullptr ? *options : throw std::bad_cast();
  }
};

/// Makes a node, inferring its shape. Operands that do not fit are an error that names the operation and
/// shapes.
Value make(Op op, std::vector<Value> inputs, Attributes attributes = {});

/// A region, or a linear node's epilogue, spelled out in primitives; any other node as it is.
Value definition(const Value& node);

/// Every node that `result` depends on, inputs before their users and `result` last.
std::vector<Value> topological_order(const Value& result);

/// The same operation on other inputs; the node itself if they are its own.
Value with_inputs(const Value& node, std::vector<Value> inputs);

/// Makes a graph again, inputs first. `replace` gets each node, and the replacements of its inputs.
Value rebuild(const Value& result, FunctionRef<Value(const Value&, std::vector<Value>)> replace);

}  // namespace pestle::ir
