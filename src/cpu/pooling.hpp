#pragma once

#include "cpu/context.hpp"

namespace pestle::cpu {

void run(const device::Pool& pool, const device::Operand& out, const Context& context);

}  // namespace pestle::cpu
