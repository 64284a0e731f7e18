#pragma once

#include "cpu/context.hpp"

namespace pestle::cpu {

/// A block of neighbouring values is summed as a row is. Any other is one chain, in order.
void run(const device::Reduce& reduce, std::int64_t rows, const device::Operand& out, const Context& context);

}  // namespace pestle::cpu
