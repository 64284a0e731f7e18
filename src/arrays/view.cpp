#include "arrays/view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace pestle::graph {
namespace {

constexpr std::size_t max_rank = 32;
constexpr double max_values = 0x1p36;
/// The compiler's passes recurse.
constexpr int max_depth = 4000;

}  // namespace

std::string describe(const Shape& shape) { return fmt::format("({})", fmt::join(shape, ", ")); }

void Check::refuse(std::string_view rule) const {
  std::string shapes;
  for (const Shape& shape : shapes_) shapes += (shapes.empty() ? "" : " and ") + describe(shape);
  reject_argument("{} of {}: {}", operation_, shapes, rule);
}

Shape Check::result(Shape shape) const {
  require(shape.size() <= max_rank, "an array can have up to 32 axes");
  double values = 1;
  for (const std::int64_t size : shape) {
    require(size >= 1, "every axis of the result needs a size of 1 or more");
    require((values *= static_cast<double>(size)) <= max_values, "an array can have up to 2^36 values");
  }
  return shape;
}

int Check::axis(int given, int rank) const {
  if (given < -rank || given >= rank) refuse(fmt::format("there is no axis {}", given));
  return given < 0 ? given + rank : given;
}

Shape Check::broadcast(const Shape& a, const Shape& b) const {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    std::int64_t& size = shape[shape.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1, "the shapes do not broadcast");
    size = std::max(size, shorter[i]);
  }
  return result(shape);
}

Array make_array(ir::Value storage, ir::Layout layout, bool is_constant) {
  if (storage->depth > max_depth) {
    reject_argument("a graph can be {} operations deep; compile a part of it, and run that several times",
                    max_depth);
  }
  return Array(std::make_shared<const View>(View{std::move(storage), std::move(layout), is_constant}));
}

Array with_layout(const Array& x, ir::Layout layout) {
  return make_array(x.state().storage, std::move(layout), x.state().is_constant);
}

Array stored_in_order(ir::Value storage, const Shape& shape, const Axes& order, bool is_constant) {
  ir::Layout layout{shape, Shape(shape.size())};
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0; stride *= shape[order[i]]) layout.strides[order[i]] = stride;
  return make_array(std::move(storage), std::move(layout), is_constant);
}

Axes all_axes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes stored_order(const Array& x) {
  const ir::Layout& layout = x.state().layout;
  Axes order = all_axes(rank_of(x));
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    return layout.sizes[axis] == 1 ? INT64_MAX : std::abs(layout.strides[axis]);
  });
  return order;
}

ir::Layout permuted(const ir::Layout& layout, const Axes& order) {
  ir::Layout result{.offset = layout.offset};
  for (const int axis : order) {
    result.sizes.push_back(layout.sizes[axis]);
    result.strides.push_back(layout.strides[axis]);
  }
  return result;
}

Array broadcast_to(const Array& x, const Shape& shape) {
  const ir::Layout& own = x.state().layout;
  ir::Layout layout{shape, Shape(shape.size()), own.offset};
  for (std::size_t axis = 0; axis < own.sizes.size(); ++axis) {
    if (own.sizes[axis] > 1) layout.strides[shape.size() - own.sizes.size() + axis] = own.strides[axis];
  }
  return with_layout(x, std::move(layout));
}

ir::Value in_order(const Array& x) {
  const auto& [storage, layout, is_constant] = x.state();
  return layout.is_all_of(storage->shape.count()) ? storage : rearrange(storage, layout);
}

ir::Value as_matrix(const Array& x, std::optional<std::int64_t> columns) {
  const ir::Value matrix = columns ? ir::reshape(in_order(x), *columns) : in_order(x);
  return x.type() == Type::int32 ? ir::to_float(matrix) : matrix;
}

ir::Value results_of(const std::vector<Array>& outputs) {
  std::vector<ir::Value> matrices;
  matrices.reserve(outputs.size());
  for (const Array& output : outputs) matrices.push_back(as_matrix(output));
  return make(ir::Op::results, std::move(matrices));
}

}  // namespace pestle::graph
