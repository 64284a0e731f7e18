// Shares out the recurrent operations: each block of each segment is a task.
#pragma once

#include "cpu/context.hpp"

namespace pestle::cpu {

void run(const device::CausalConvolution& convolution, const device::Operand& out, const Context& context);
void run(const device::Recurrence& recurrence, const device::Operand& out, const Context& context);

std::int64_t scratch_bytes(const device::Recurrence& recurrence);

}  // namespace pestle::cpu
