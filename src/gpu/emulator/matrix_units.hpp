// The matrix instructions, with each value in the lane and the register that its vendor documents.
#pragma once

#include <span>

#include "gpu/kernels/units.hpp"

namespace pestle::gpu::emulator {

struct LaneOperands {
  const Word* a = nullptr;
  const Word* b = nullptr;
  float* c = nullptr;
};

/// The value of every half.
const float* half_values();

/// c += a * b. Gives what is wrong with the operands, or null.
const char* multiply_tiles(MatrixUnit unit, std::span<const LaneOperands> lanes);

}  // namespace pestle::gpu::emulator
