// A fused region's arguments: for a kernel that was generated from it, or for those that interpret it.
#pragma once

#include "gpu/kernels/memory.hpp"

namespace pestle::gpu {

/// The first are in the order of `ir::Op`.
enum class RegionOp : Byte {
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  abs,
  sqrt,
  exp,
  log,
  sin,
  cos,
  activate,
  to_float,
  row_sum,
  row_max,
  head_sum,
  load,
  store,
};

struct ShiftedAxis {
  Index unit;
  Index size;
  Index offset;
};

struct RegionInput {
  Rows<const float> x;
  Global<const ShiftedAxis> axes;  ///< Of the rows.
  int axis_count;
  int boundary;
  Index column_offset;
  float fill;
};

/// Operands are a thread's own slots, but for a load's input, an activation's kind and a head sum's place.
struct RegionInstruction {
  RegionOp op;
  int result;
  int a;
  int b;
  Index columns;
};

/// Runs instructions for each column, and then `op` takes the slot `operand`: to combine it or to store it.
struct RegionSweep {
  RegionOp op;
  int first_instruction;
  int end_instruction;
  int operand;
  int result;  ///< A slot, or the place of the first head's sum.
  int head_size;
  Index columns;
};

/// Further slots are in the device's memory.
inline constexpr int region_slots_in_lds = 16;
/// Of a region with no sums, a thread takes this many values at once.
inline constexpr int region_values_together = 4;

/// A generated kernel's arguments.
template <int count>
struct GeneratedArguments {
  Index rows;
  Rows<float> out;
  Rows<const float> inputs[count];
};

struct RegionArguments {
  Global<const RegionInput> inputs;
  Global<const RegionInstruction> instructions;
  Global<const RegionSweep> sweeps;
  Rows<float> out;
  Global<float> more_slots;  ///< [slots][all the grid's threads]
  Global<float> head_sums;   ///< [blocks][head_sum_count]
  Index rows;
  int sweep_count;
  int head_sum_count;
};

}  // namespace pestle::gpu
