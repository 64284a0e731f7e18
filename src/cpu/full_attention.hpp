// Attention among the tokens of one step, for sequences that it holds whole.
#pragma once

#include <cstdint>

#include "cpu/context.hpp"

namespace pestle::cpu {

std::int64_t scratch_bytes(const device::FullAttention& attention);

void run(const device::FullAttention& attention, const device::Operand& out, const Context& context);

}  // namespace pestle::cpu
