#pragma once

#include <cstdint>

namespace pestle {

enum class Activation : std::uint8_t { none, relu, silu, gelu, gelu_tanh, tanh, sigmoid };

}  // namespace pestle
