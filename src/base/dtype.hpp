// Number formats of weights and caches, and exact conversions between them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pestle {

enum class DType : std::uint8_t { f32, f16, bf16, i32 };

constexpr std::size_t size_of(DType type) { return type == DType::f16 || type == DType::bf16 ? 2 : 4; }

/// The type's name as safetensors spells it.
constexpr std::string_view name_of(DType type) {
  switch (type) {
    case DType::f32: return "F32";
    case DType::f16: return "F16";
    case DType::bf16: return "BF16";
    case DType::i32: return "I32";
  }
  return {};
}

struct Half {
  std::uint16_t bits;
};

struct BFloat16 {
  std::uint16_t bits;
};

/// Calls `action` with a value of the C++ type that holds a floating-point `type`.
template <class Action>
decltype(auto) with_float_type(DType type, const Action& action) {
  if (type == DType::f16) return action(Half{});
  if (type == DType::bf16) return action(BFloat16{});
  return action(float{});
}

constexpr float to_float(float value) { return value; }

constexpr float to_float(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

constexpr float to_float(Half value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t rest = value.bits & 0x7fffU;
  if (rest >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | (rest << 13));
  // The product moves the exponent to float's bias and normalises subnormals, both exactly.
  return std::bit_cast<float>(sign |
                              std::bit_cast<std::uint32_t>(std::bit_cast<float>(rest << 13) * 0x1p112F));
}

/// FP8's E4M3. It has no infinity, and one NaN of either sign.
constexpr float from_e4m3(std::uint8_t code) {
  if ((code & 0x7f) == 0x7f) return std::bit_cast<float>(0x7fc00000U);
  return to_float(Half{static_cast<std::uint16_t>((code & 0x80) << 8 | (code & 0x7f) << 7)}) * 256;
}

/// Rounds to the nearest half, ties to even.
constexpr Half to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rest = bits & 0x7fffffffU;
  std::uint32_t half = 0;
  if (rest >= 0x47800000U) {
    half = rest > 0x7f800000U ? 0x7e00 : 0x7c00;
  } else if (rest < 0x38800000U) {
    // Adding 0.5 leaves the subnormal's rounded mantissa in the low bits.
    half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(rest) + 0.5F) - 0x3f000000U;
  } else {
    half = (rest - 0x38000000U + 0xfffU + ((rest >> 13) & 1U)) >> 13;
  }
  return {static_cast<std::uint16_t>(half | ((bits >> 16) & 0x8000U))};
}

}  // namespace pestle
