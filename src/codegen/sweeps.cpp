#include "codegen/sweeps.hpp"

#include <algorithm>
#include <set>

namespace pestle::codegen {
namespace {

/// A block that took a shorter row would leave some of its threads nothing to do.
constexpr std::int64_t max_wave_columns = 256;

}  // namespace

SweptRegion::SweptRegion(const device::Region& region)
    : region_(region), first_heads_(region.inputs.size() + 1) {
  const auto count = static_cast<int>(region.inputs.size() + region.steps.size());
  for (auto value = static_cast<int>(region.inputs.size()); value < count; ++value) {
    const ir::RegionStep& own = step(value);
    if (is_along_rows(own.op)) sweeps_.push_back(sweep_for(own.operands[0], value));
    const std::int64_t heads = own.op == ir::Op::head_sum ? own.columns / own.head_size : 0;
    first_heads_.push_back(first_heads_.back() + static_cast<int>(heads));
  }
  sweeps_.push_back(sweep_for(count - 1, -1));
}

bool SweptRegion::suits_a_wave() const {
  return head_sums() == 0 && std::ranges::max(sweeps_, {}, &Sweep::columns).columns <= max_wave_columns;
}

Sweep SweptRegion::sweep_for(int operand, int result) const {
  std::set<int> steps;
  for (std::vector<int> wanted{operand}; !wanted.empty();) {
    const int value = wanted.back();
    wanted.pop_back();
    if (is_input(value) || step(value).op == ir::Op::row_sum || step(value).op == ir::Op::row_max) continue;
    if (steps.insert(value).second && is_elementwise(step(value).op))
      wanted.insert(wanted.end(), step(value).operands.begin(), step(value).operands.end());
  }

  // An input is loaded just before its first use, so that few values wait at once.
  Sweep sweep{{}, operand, result, columns(operand)};
  std::set<int> loaded;
  const auto load = [&](int value) {
    if (is_input(value) && loaded.insert(value).second) sweep.values.push_back(value);
  };
  for (const int value : steps) {
    if (is_elementwise(step(value).op)) std::ranges::for_each(step(value).operands, load);
    sweep.values.push_back(value);
  }
  load(operand);
  return sweep;
}

std::vector<RowShift> row_shifts(const ir::Shift& shift) {
  std::vector<RowShift> axes;
  std::int64_t unit = 1;
  for (std::size_t axis = shift.sizes.size() - 1; axis-- > 0; unit *= shift.sizes[axis]) {
    if (shift.offsets[axis] != 0) axes.push_back({unit, shift.sizes[axis], shift.offsets[axis]});
  }
  return axes;
}

}  // namespace pestle::codegen
