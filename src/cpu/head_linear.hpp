#pragma once

#include "cpu/context.hpp"

namespace pestle::cpu {

/// Each thread's.
std::int64_t scratch_bytes(const device::HeadLinear& heads);

void run(const device::HeadLinear& heads, std::int64_t rows, const device::Operand& out,
         const Context& context);

}  // namespace pestle::cpu
