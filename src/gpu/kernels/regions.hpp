// Fused regions with no compiler at hand: every thread runs the same instructions on its own slots.
#pragma once

#include "gpu/kernels/sweeps.hpp"

namespace pestle::gpu {

struct InterpreterShared {
  Shared<float, region_slots_in_lds * block_threads> slots;  ///< [slots][threads]
  WaveResults<float, block_threads / wave_size> results;
};

class RegionInterpreter {
 public:
  PESTLE_DEVICE explicit RegionInterpreter(const RegionArguments& arguments) : a_(arguments) {}

  PESTLE_DEVICE static InterpreterShared& shared() { return shared_memory<InterpreterShared>(); }
  PESTLE_DEVICE float& head_sum(Index place) const {
    return a_.head_sums[Index{block_x()} * a_.head_sum_count + place];
  }

  PESTLE_DEVICE float get(int slot) const { return slot < region_slots_in_lds ? near(slot) : far(slot); }
  PESTLE_DEVICE void set(int slot, float value) const {
    if (slot < region_slots_in_lds) {
      near(slot) = value;
    } else {
      far(slot) = value;
    }
  }

  PESTLE_DEVICE float evaluate(const RegionSweep& sweep, Index row, Index column) const {
    PESTLE_ROLLED for (int i = sweep.first_instruction; i < sweep.end_instruction; ++i) {
      const RegionInstruction instruction = a_.instructions[i];
      set(instruction.result, compute(instruction, row, column));
    }
    return get(sweep.operand);
  }

 private:
  PESTLE_DEVICE static float& near(int slot) { return shared().slots[slot * block_threads + thread_index()]; }
  PESTLE_DEVICE float& far(int slot) const {
    const Index blocks = blocks_x(block_threads);
    return a_
        .more_slots[((slot - region_slots_in_lds) * blocks + block_x()) * block_threads + thread_index()];
  }

  PESTLE_DEVICE float load(const RegionInput& input, Index row, Index column, Index columns) const {
    const auto boundary = static_cast<Boundary>(input.boundary);
    for (int i = 0; i < input.axis_count; ++i) {
      const ShiftedAxis axis = input.axes[i];
      row = shifted_row(row, axis.unit, axis.size, axis.offset, boundary);
    }
    return read_or_fill(input.x, row, bounded(column + input.column_offset, columns, boundary), input.fill);
  }

  PESTLE_DEVICE float compute(const RegionInstruction& step, Index row, Index column) const {
    if (step.op == RegionOp::load || step.op == RegionOp::head_sum) {
      if (column >= step.columns) column = step.columns == 1 ? 0 : column % step.columns;
      if (step.op == RegionOp::head_sum) return head_sum(step.a + static_cast<int>(column) / step.b);
      return load(a_.inputs[step.a], row, column, step.columns);
    }
    const float x = get(step.a);
    switch (step.op) {
      case RegionOp::add: return add(x, get(step.b));
      case RegionOp::subtract: return subtract(x, get(step.b));
      case RegionOp::multiply: return multiply(x, get(step.b));
      case RegionOp::divide: return divide(x, get(step.b));
      case RegionOp::maximum: return maximum(x, get(step.b));
      case RegionOp::minimum: return minimum(x, get(step.b));
      case RegionOp::abs: return magnitude(x);
      case RegionOp::sqrt: return square_root(x);
      case RegionOp::exp: return exponential(x);
      case RegionOp::log: return logarithm(x);
      case RegionOp::sin: return sine(x);
      case RegionOp::cos: return cosine(x);
      case RegionOp::activate: return activate(step.b, x);
      default: return to_float(x);
    }
  }

  const RegionArguments& a_;
};

template <int team>
PESTLE_DEVICE void interpret_rows(const RegionArguments& a) {
  const RegionInterpreter region(a);
  auto& results = RegionInterpreter::shared().results;
  for_each_row<team>(a.rows, [&](Index row, int member) {
    for (int i = 0; i < a.sweep_count; ++i) {
      const RegionSweep sweep = a.sweeps[i];
      const auto value_at = [&](Index column) { return region.evaluate(sweep, row, column); };
      if (sweep.op == RegionOp::store) {
        store_row<team, 1>(a.out[row], sweep.columns, member, value_at);
      } else if (sweep.op != RegionOp::head_sum) {
        region.set(sweep.result,
                   sweep.op == RegionOp::row_sum
                       ? reduce_row<team, 1>(sweep.columns, member, Sum(), results, value_at)
                       : reduce_row<team, 1>(sweep.columns, member, Maximum(), results, value_at));
      } else if constexpr (team == block_threads) {
        sum_heads(sweep.columns, sweep.head_size, value_at,
                  [&](int head, float sum) { region.head_sum(sweep.result + head) = sum; });
      }
    }
  });
}

PESTLE_KERNEL(region_long_rows, block_threads, RegionArguments) { interpret_rows<block_threads>(a); }
PESTLE_KERNEL(region_short_rows, block_threads, RegionArguments) { interpret_rows<wave_size>(a); }

PESTLE_KERNEL(region_pointwise, block_threads, RegionArguments) {
  const RegionInterpreter region(a);
  const RegionSweep sweep = a.sweeps[0];
  store_everywhere<1>(a.out, a.rows, sweep.columns,
                      [&](Index row, Index column) { return region.evaluate(sweep, row, column); });
}

}  // namespace pestle::gpu
