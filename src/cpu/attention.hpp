#pragma once

#include <cstdint>

#include "cpu/context.hpp"

namespace pestle::cpu {

/// Working memory for each thread.
std::int64_t scratch_bytes(const device::Attention& attention);

void run(const device::Attention& attention, const device::Operand& out, const Context& context);

}  // namespace pestle::cpu
