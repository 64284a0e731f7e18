// Kernels that only move values.
#pragma once

#include "cpu/context.hpp"

namespace pestle::cpu {

void run(const device::Rearrange& rearrange, const device::Operand& out, const Context& context);
void run(const device::Join& join, std::int64_t rows, const device::Operand& out, const Context& context);

}  // namespace pestle::cpu
