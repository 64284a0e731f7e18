#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "arrays/view.hpp"

namespace pestle::graph {
namespace {

/// All of a kernel's inputs are live at once, and planning takes the square of their number.
constexpr std::size_t max_parts = 256;

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// Stores the result in the order of `like`.
Array join(const Check& check, const std::vector<Array>& parts, int axis, const Array& like) {
  Shape shape = like.shape();
  shape[axis] = 0;
  for (const Array& part : parts) shape[axis] += part.shape()[axis];
  check.result(shape);
  const Axes order = stored_order(like);
  const auto place = std::ranges::find(order, axis) - order.begin();
  const bool has_integers = std::ranges::count(parts, Type::int32, &Array::type) == std::ssize(parts);
  std::vector<ir::Value> matrices;
  for (const Array& part : parts) {
    ir::Layout layout = permuted(part.state().layout, order);
    // Padding is one row, repeated.
    if (std::ranges::count(layout.strides, 0) == rank_of(part)) std::fill_n(layout.sizes.begin(), place, 1);
    const ir::Value matrix =
        ir::reshape(in_order(with_layout(part, layout)), ir::product(std::span(layout.sizes).subspan(place)));
    matrices.push_back(part.type() == Type::int32 && !has_integers ? ir::to_float(matrix) : matrix);
  }
  const bool is_constant =
      std::ranges::all_of(parts, [](const Array& part) { return part.state().is_constant; });
  return stored_in_order(ir::join(std::move(matrices)), shape, order, is_constant);
}

/// Strides of 0 are kept for broadcasting.
ir::Layout with_axes_of_one(const ir::Layout& layout, const Shape& shape) {
  ir::Layout result{shape, Shape(shape.size(), 1), layout.offset};
  std::size_t from = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (layout.sizes[from] == 1) ++from;
    result.strides[axis] = layout.strides[from++];
  }
  return result;
}

}  // namespace

Array reshape(const Array& x, Shape shape) {
  const Check check("reshape", {x.shape(), shape});
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = std::max<std::int64_t>(1, x.size() / ir::product(check.result(shape)));
  }
  check.require(ir::product(check.result(shape)) == x.size(), "the number of values must stay");
  const View& view = x.state();
  if (without_ones(shape) == without_ones(x.shape()))
    return with_layout(x, with_axes_of_one(view.layout, shape));
  return make_array(in_order(x), ir::Layout::dense(std::move(shape)), view.is_constant);
}

Array transpose(const Array& x, const std::optional<Axes>& axes) {
  const Check check("transpose", {x.shape()});
  const Axes all = all_axes(rank_of(x));
  Axes order = axes.value_or(Axes(all.rbegin(), all.rend()));
  for (int& axis : order) axis = check.axis(axis, rank_of(x));
  if (!std::ranges::is_permutation(order, all))
    check.refuse(fmt::format("({}) must have each axis once", fmt::join(order, ", ")));
  return with_layout(x, permuted(x.state().layout, order));
}

Array slice(const Array& x, int axis, std::int64_t start, std::int64_t count, std::int64_t step) {
  const Check check("slice", {x.shape()});
  axis = check.axis(axis, rank_of(x));
  ir::Layout layout = x.state().layout;
  const auto is_inside = [&](double index) {
    return index >= 0 && index < static_cast<double>(layout.sizes[axis]);
  };
  if (count < 1 || step == 0 || !is_inside(start) || !is_inside(start + (count - 1.0) * step)) {
    check.refuse(fmt::format("axis {} has no {} indices from {} in steps of {}", axis, count, start, step));
  }
  layout.offset += start * layout.strides[axis];
  layout.sizes[axis] = count;
  if (count > 1) layout.strides[axis] *= step;
  return with_layout(x, std::move(layout));
}

Array concatenate(const std::vector<Array>& parts, int axis) {
  Check("concatenate", {Shape()}).require(!parts.empty(), "it needs one array or more");
  const Array& largest = *std::ranges::max_element(parts, {}, &Array::size);
  const Check check("concatenate", {largest.shape()});
  axis = check.axis(axis, rank_of(largest));
  for (const Array& part : parts) {
    Shape shape = part.shape();
    if (rank_of(part) == rank_of(largest)) shape[axis] = largest.shape()[axis];
    Check("concatenate", {largest.shape(), part.shape()})
        .require(shape == largest.shape(), fmt::format("they may differ only along axis {}", axis));
  }
  if (parts.size() <= max_parts) return join(check, parts, axis, largest);
  std::vector<Array> groups;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto end = first + std::min<std::ptrdiff_t>(max_parts, parts.end() - first);
    groups.push_back(join(check, {std::exchange(first, end), end}, axis, largest));
  }
  return concatenate(groups, axis);
}

Array pad(const Array& x, int axis, std::int64_t before, std::int64_t after, float fill) {
  const Check check("pad", {x.shape()});
  axis = check.axis(axis, rank_of(x));
  check.require(before >= 0 && after >= 0, "padding cannot be negative");
  const auto padding = [&](std::int64_t size) {
    Shape shape = x.shape();
    shape[axis] = size;
    return broadcast_to(fill, check.result(shape));
  };
  std::vector parts{x};
  if (before > 0) parts.insert(parts.begin(), padding(before));
  if (after > 0) parts.push_back(padding(after));
  return parts.size() == 1 ? x : join(check, parts, axis, x);
}

Array gather(const Array& x, const Array& positions, int axis) {
  const Check check("gather", {x.shape(), positions.shape()});
  axis = check.axis(axis, rank_of(x));
  check.require(positions.type() == Type::int32, "the indices must be integers");
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), positions.shape().begin(), positions.shape().end());
  check.result(shape);
  const auto with_first = [&](int rank, int count) {
    Axes order = all_axes(rank);
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + count);
    return order;
  };
  const ir::Value table =
      ir::reshape(in_order(transpose(x, with_first(rank_of(x), 1))), x.size() / x.shape()[axis]);
  const ir::Value rows = ir::reshape(in_order(positions), 1);
  return stored_in_order(ir::gather(table, rows), shape,
                         with_first(static_cast<int>(shape.size()), rank_of(positions)), false);
}

}  // namespace pestle::graph
