#include <utility>

#include "arrays/view.hpp"
#include "blas/simd/reduce.hpp"
#include "ir/ops/reduce.hpp"

namespace pestle::graph {
namespace {

using ir::Op;

/// A longer row is cut into blocks, for threads to share.
constexpr std::int64_t max_row = 1 << 16;
/// Across rows, a sum is a tree whose chains are this long.
constexpr std::int64_t chain = 64;

/// Takes `values` as [outer][length][inner], and reduces the middle.
ir::Value reduce_run(ir::Value values, Op combine, std::int64_t length, std::int64_t inner) {
  while (length > 1) {
    const std::int64_t block = inner > 1 ? chain : length > max_row ? simd::sum_block : length;
    // A region can take whole blocks, with the same bits, and fuses with what comes before.
    values = inner == 1 && length % block == 0
                 ? make(combine == Op::add ? Op::row_sum : Op::row_max, {ir::reshape(values, block)})
                 : make(Op::reduce, {values}, ir::Reduction{combine, length, inner, block});
    length = ceil_div(length, block);
  }
  return values;
}

/// The values stay in the order in which they are stored, and each run of neighbouring axes is reduced at
/// once.
Array reduce(std::string_view name, Op combine, const Array& x, const Along& along, bool keep_axes) {
  const Check check(name, {x.shape()});
  std::vector<bool> is_reduced(rank_of(x));
  for (const int given : along.axes.value_or(all_axes(rank_of(x)))) {
    const int axis = check.axis(given, rank_of(x));
    check.require(!is_reduced[axis], "an axis is named twice");
    is_reduced[axis] = true;
  }
  const Axes order = stored_order(x);
  ir::Value values = as_matrix(transpose(x, order));
  Shape shape = x.shape();
  std::int64_t inner = 1;
  for (auto axis = order.rbegin(); axis != order.rend();) {
    std::int64_t length = 1;
    for (; axis != order.rend() && is_reduced[*axis]; ++axis) length *= std::exchange(shape[*axis], 1);
    values = reduce_run(values, combine, length, inner);
    if (axis != order.rend()) inner *= shape[*axis++];
  }
  const Array result = stored_in_order(values, shape, order, x.state().is_constant);
  Axes kept = all_axes(rank_of(x));
  std::erase_if(kept, [&](int axis) { return is_reduced[axis] && !keep_axes; });
  return with_layout(result, permuted(result.state().layout, kept));
}

}  // namespace

Array sum(const Array& x, const Along& along, bool keep_axes) {
  return reduce("sum", Op::add, x, along, keep_axes);
}

Array mean(const Array& x, const Along& along, bool keep_axes) {
  const Array total = reduce("mean", Op::add, x, along, keep_axes);
  const std::int64_t count = x.size() / total.size();
  return total / static_cast<float>(count);
}

Array max(const Array& x, const Along& along, bool keep_axes) {
  return reduce("max", Op::maximum, x, along, keep_axes);
}

Array min(const Array& x, const Along& along, bool keep_axes) {
  return -reduce("min", Op::maximum, -x, along, keep_axes);
}

}  // namespace pestle::graph
