// A fused region as instructions for the kernels of kernels/regions.hpp.
#pragma once

#include <vector>

#include "codegen/sweeps.hpp"
#include "gpu/kernels/region_arguments.hpp"

namespace pestle::gpu {

struct RegionCode {
  std::vector<RegionInstruction> instructions;
  std::vector<RegionSweep> sweeps;
  int slots = 0;
};

RegionCode assemble(const codegen::SweptRegion& region);

}  // namespace pestle::gpu
