#pragma once

#include <optional>

#include "codegen/loops.hpp"
#include "device/kernel.hpp"

namespace pestle::codegen {

/// Nothing if the region has a sine or a cosine, which are computed in double precision. Of each operand,
/// only the stride and the columns matter. A shift along a row must be shorter than the row, and the caller
/// chooses the row.
std::optional<LoopProgram> lower_region(const device::Region& region, const device::Operand& out);

}  // namespace pestle::codegen
