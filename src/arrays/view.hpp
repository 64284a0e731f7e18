// An N-dimensional array is a strided view of one of the compiler's matrices, as in NumPy. Changing the view
// costs nothing; values move only when an operation needs them in another order.
#pragma once

#include <string>
#include <string_view>

#include "ir/ops.hpp"
#include "pestle/graph.hpp"

namespace pestle::graph {

struct Array::State {
  ir::Value storage;
  ir::Layout layout;
  bool is_constant = false;
};

using View = Array::State;

inline int rank_of(const Array& x) { return static_cast<int>(x.shape().size()); }

/// Such as "(2, 3)".
std::string describe(const Shape& shape);

/// Says what is wrong with an operation's operands.
class Check {
 public:
  Check(std::string_view operation, std::vector<Shape> shapes)
      : operation_(operation), shapes_(std::move(shapes)) {}

  [[noreturn]] void refuse(std::string_view rule) const;
  void require(bool holds, std::string_view rule) const {
    if (!holds) refuse(rule);
  }
  /// Refuses a shape that is past the limits.
  Shape result(Shape shape) const;
  /// From 0.
  int axis(int given, int rank) const;
  Shape broadcast(const Shape& a, const Shape& b) const;

 private:
  std::string_view operation_;
  std::vector<Shape> shapes_;
};

/// Refuses a graph that has become too deep.
Array make_array(ir::Value storage, ir::Layout layout, bool is_constant);
/// Another view of the same values.
Array with_layout(const Array& x, ir::Layout layout);
/// An array of `shape` whose values `storage` has with its axes in `order`.
Array stored_in_order(ir::Value storage, const Shape& shape, const Axes& order, bool is_constant);

/// 0, 1, 2 and so on.
Axes all_axes(int rank);
/// The axes from the one whose values lie furthest apart to the one whose values lie nearest.
Axes stored_order(const Array& x);
ir::Layout permuted(const ir::Layout& layout, const Axes& order);
Array broadcast_to(const Array& x, const Shape& shape);

/// The values in row-major order, as a matrix of their own type with whatever columns cost least.
ir::Value in_order(const Array& x);
/// The same, as floats.
ir::Value as_matrix(const Array& x, std::optional<std::int64_t> columns = std::nullopt);

/// The graph that the compiler is given.
ir::Value results_of(const std::vector<Array>& outputs);

}  // namespace pestle::graph
