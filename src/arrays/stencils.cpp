#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "arrays/view.hpp"
#include "ir/shift.hpp"

namespace pestle::graph {
namespace {

constexpr std::int64_t max_offset = std::int64_t{1} << 40;

static_assert(static_cast<int>(Boundary::symmetric) == static_cast<int>(ir::Boundary::symmetric));

/// Pairs, then pairs of pairs, so that a wide stencil makes no deep graph.
Array add_all(std::span<const Array> terms) {
  if (terms.size() == 1) return terms[0];
  const Array first = add_all(terms.first(terms.size() / 2));
  return first + add_all(terms.subspan(terms.size() / 2));
}

}  // namespace

Array shift(const Array& x, const Shape& offsets, Boundary boundary, float fill) {
  const Check check("shift", {x.shape(), offsets});
  check.require(offsets.size() <= x.shape().size(), "there are more offsets than axes");
  check.require(boundary < Boundary::valid, "only a stencil can have the boundary `valid`");
  check.require(
      std::ranges::all_of(offsets, [](std::int64_t each) { return each > -max_offset && each < max_offset; }),
      "an offset must be under 2^40");
  if (std::ranges::count(offsets, 0) == std::ssize(offsets)) return x;
  Shape all_offsets(x.shape().size() - offsets.size());
  all_offsets.insert(all_offsets.end(), offsets.begin(), offsets.end());
  const Axes order = stored_order(x);
  ir::Layout grid = permuted({x.shape(), all_offsets}, order);
  const ir::Value values = as_matrix(transpose(x, order), grid.columns());
  ir::Shift moved{std::move(grid.sizes), std::move(grid.strides), static_cast<ir::Boundary>(boundary), fill};
  return stored_in_order(make(ir::Op::shift, {values}, std::move(moved)), x.shape(), order,
                         x.state().is_constant);
}

Array stencil(const Array& x, const std::vector<float>& weights, const Shape& halo, Boundary boundary,
              float fill) {
  const Check check("stencil", {x.shape(), halo});
  check.require(halo.size() <= x.shape().size(), "the halo has more axes than the array");
  Shape window;
  for (const std::int64_t each : halo) {
    check.require(each >= 0 && each < max_offset, "a halo must be 0 or more");
    window.push_back(2 * each + 1);
  }
  if (const std::int64_t wanted = ir::product(check.result(window)); wanted != std::ssize(weights))
    check.refuse(fmt::format("that halo needs {} weights, not {}", wanted, weights.size()));

  // Neighbours that have the same weight share its multiplication.
  std::map<std::uint32_t, std::vector<Array>> by_weight;
  Shape offsets(halo.size());
  for (std::int64_t index = 0; index < std::ssize(weights); ++index) {
    if (weights[index] == 0) continue;
    for (std::int64_t axis = std::ssize(halo), rest = index; axis-- > 0; rest /= window[axis])
      offsets[axis] = rest % window[axis] - halo[axis];
    by_weight[std::bit_cast<std::uint32_t>(weights[index])].push_back(
        shift(x, offsets, boundary == Boundary::valid ? Boundary::edge : boundary, fill));
  }
  std::vector<Array> terms;
  terms.reserve(by_weight.size());
  for (const auto& [weight, neighbours] : by_weight)
    terms.push_back(add_all(neighbours) * std::bit_cast<float>(weight));
  Array result = terms.empty() ? x * 0 : add_all(terms);
  for (int i = 0; boundary == Boundary::valid && i < std::ssize(halo); ++i) {
    const int axis = rank_of(x) - static_cast<int>(halo.size()) + i;
    check.require(x.shape()[axis] >= window[i], "the halo leaves no points");
    result = slice(result, axis, halo[i], x.shape()[axis] - 2 * halo[i]);
  }
  return result;
}

}  // namespace pestle::graph
