#pragma once

#include "device/kernel.hpp"

namespace pestle::compiler {

/// What a fused graph costs, in bytes: those that its kernels read and write, those that are live at once,
/// and those that memory could move while its regions compute. It does not depend on the machine.
double cost_of(const ir::Value& result, const device::StepSize& size);

}  // namespace pestle::compiler
