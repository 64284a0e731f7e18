// Arithmetic that touches no memory, to find what a core can do. Each returns the operations that it did.
#pragma once

#include <cstdint>

#include "base/isa.hpp"

namespace pestle::blas {

template <Isa isa>
std::int64_t repeat_float_products(std::int64_t rounds);

template <Isa isa>
std::int64_t repeat_byte_products(std::int64_t rounds);

}  // namespace pestle::blas
