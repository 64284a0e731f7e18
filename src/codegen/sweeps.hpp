// A fused region as a GPU runs it: a team of threads takes a row, and sweeps over its columns once for each
// sum and once to store. A sweep computes what it needs from the inputs again, so only sums are kept between
// them.
#pragma once

#include <cstdint>
#include <vector>

#include "device/kernel.hpp"

namespace pestle::codegen {

/// Values are numbered as `ir::RegionStep` numbers its operands.
struct Sweep {
  /// What it loads and computes, in order. The sums of whole rows are not among them.
  std::vector<int> values;
  int operand = 0;
  /// The step that combines the operand; -1 in the last sweep, which stores it.
  int result = -1;
  std::int64_t columns = 0;
};

class SweptRegion {
 public:
  /// The region must outlive it.
  explicit SweptRegion(const device::Region& region);

  const device::Region& region() const { return region_; }
  const std::vector<Sweep>& sweeps() const { return sweeps_; }
  bool is_pointwise() const { return sweeps_.size() == 1; }
  /// Whether a row is short enough for one wave.
  bool suits_a_wave() const;

  bool is_input(int value) const { return value < std::ssize(region_.inputs); }
  const ir::RegionStep& step(int value) const { return region_.steps[value - region_.inputs.size()]; }
  std::int64_t columns(int value) const {
    return is_input(value) ? region_.inputs[value].columns : step(value).columns;
  }
  /// The heads' sums of one row lie side by side. This is where those of a `head_sum` start.
  int first_head(int value) const { return first_heads_[value]; }
  int head_sums() const { return first_heads_.back(); }

 private:
  Sweep sweep_for(int operand, int result) const;

  const device::Region& region_;
  std::vector<Sweep> sweeps_;
  std::vector<int> first_heads_;
};

/// One of the axes of rows along which a shift moves.
struct RowShift {
  std::int64_t unit;  ///< Rows in one step.
  std::int64_t size;
  std::int64_t offset;
};

std::vector<RowShift> row_shifts(const ir::Shift& shift);

}  // namespace pestle::codegen
