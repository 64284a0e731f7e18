#include "ir/layout.hpp"

#include <cstdlib>
#include <functional>
#include <numeric>

namespace pestle::ir {
namespace {

void widen(Range& range, std::int64_t distance) { (distance < 0 ? range.begin : range.end) += distance; }

}  // namespace

std::int64_t product(std::span<const std::int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

Layout Layout::dense(std::vector<std::int64_t> sizes) {
  std::vector<std::int64_t> strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  return {std::move(sizes), std::move(strides)};
}

std::int64_t Layout::source(std::int64_t index) const {
  std::int64_t place = offset;
  for (std::size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis])
    place += index % sizes[axis] * strides[axis];
  return place;
}

Range Layout::reach() const {
  Range range{offset, offset + 1};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) widen(range, (sizes[axis] - 1) * strides[axis]);
  return range;
}

bool Layout::is_all_of(std::int64_t values) const { return simplified() == dense({values}).simplified(); }

Layout Layout::simplified() const {
  Layout simple{.offset = offset};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (!simple.sizes.empty() && simple.strides.back() == sizes[axis] * strides[axis]) {
      simple.sizes.back() *= sizes[axis];
      simple.strides.back() = strides[axis];
    } else {
      simple.sizes.push_back(sizes[axis]);
      simple.strides.push_back(strides[axis]);
    }
  }
  return simple;
}

// Each outer axis must walk along one inner axis, and together they must not run over its ends.
std::optional<Layout> compose(const Layout& outer, const Layout& inner) {
  const Layout target = inner.simplified();
  const std::vector<std::int64_t> units = Layout::dense(target.sizes).strides;
  std::vector<Range> walked;
  for (std::size_t axis = 0; axis < units.size(); ++axis) {
    const std::int64_t start = outer.offset / units[axis] % target.sizes[axis];
    walked.push_back({start, start + 1});
  }
  Layout result{outer.sizes, std::vector<std::int64_t>(outer.sizes.size()), target.source(outer.offset)};
  for (std::size_t axis = 0; axis < outer.sizes.size(); ++axis) {
    const std::int64_t stride = outer.strides[axis];
    if (outer.sizes[axis] == 1 || stride == 0) continue;
    std::size_t along = 0;
    while (units[along] > std::abs(stride)) ++along;
    if (stride % units[along] != 0) return std::nullopt;
    widen(walked[along], (outer.sizes[axis] - 1) * (stride / units[along]));
    if (walked[along].begin < 0 || walked[along].end > target.sizes[along]) return std::nullopt;
    result.strides[axis] = stride / units[along] * target.strides[along];
  }
  return result;
}

}  // namespace pestle::ir
