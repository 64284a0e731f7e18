// Vector functions made of IEEE operations alone, so every instruction set gets the same bits. NaN stays NaN.
#pragma once

#include <numbers>

#include "blas/activation.hpp"
#include "blas/simd/vec.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

/// Coefficients go from the highest power to the constant.
template <class... Floats>
Vec polynomial(Vec x, float highest, Floats... rest) {
  Vec sum = broadcast(highest);
  ((sum = fma(sum, x, broadcast(rest))), ...);
  return sum;
}

/// Within two units in the last place. It is 0 below -87, sparing later products slow subnormals, and flat
/// above 88.
[[gnu::always_inline]] inline Vec exp(Vec x) {
  const Vec clamped = min(x, broadcast(88));
  const Vec shifted = fma(clamped, broadcast(std::numbers::log2e_v<float>), broadcast(rounding_shift));
  const Vec n = shifted - rounding_shift;
  const Vec r = fma(n, broadcast(-0x1.7f7d1cp-20F), fma(n, broadcast(-0x1.62e4p-1F), clamped));
  const Vec series =
      polynomial(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  const Vec power_of_two = from_bits((to_bits(shifted) + 127) << 23);
  return x < -87.0F ? Vec{} : series * power_of_two;
}

/// 2^x for x from -126 to 0, within 2e-7 of itself.
[[gnu::always_inline]] inline Vec exp2(Vec x) {
  // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
  constexpr float shift = rounding_shift + 127;
  const Vec shifted = x + shift;
  const Vec series = polynomial(x - (shifted - shift), 0.0013264727F, 0.009671513F, 0.055507336F, 0.24022242F,
                                0.693147F, 1.0F);
  return series * from_bits(to_bits(shifted) << 23);
}

template <int count>
[[gnu::always_inline]] inline void for_each(Vec (&values)[count], const auto& function) {
#pragma GCC unroll 16
  for (Vec& value : values) value = function(value);
}

/// x times the standard normal distribution function. The logarithm of that function's tail is close to a
/// polynomial, which is fitted here for the least error in the result: under 2e-7. Each loop is a chain
/// short enough for a processor to overlap several of its turns.
template <int count>
[[gnu::always_inline]] inline void apply_gelu(Vec (&values)[count]) {
  const auto distance = [](Vec x) { return min(abs(x), broadcast(8)); };
  Vec exponents[count];
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) {
    exponents[i] = computed_here(polynomial(distance(values[i]), 2.386279e-5F, -0.0006893507F, 0.007823531F,
                                            -0.053027697F, -0.4590415F, -1.1511219F, -1.0F));
  }
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i)
    values[i] = max(values[i], Vec{}) - distance(values[i]) * exp2(exponents[i]);
}

/// x times the logistic function of `argument(x)`, in two loops for the same reason.
template <int count>
[[gnu::always_inline]] inline void apply_logistic_gate(Vec (&values)[count], const auto& argument) {
  Vec powers[count];
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) powers[i] = computed_here(exp(-argument(values[i])));
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) values[i] /= 1.0F + powers[i];
}

inline Vec tanh(Vec x) {
  // Near zero the quotient loses its digits, and the series needs few terms.
  const Vec series = x * polynomial(x * x, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  return abs(x) < 0.25F ? series : 1.0F - 2.0F / (exp(x + x) + 1.0F);
}

template <int count>
[[gnu::always_inline]] inline void activate(Activation activation, Vec (&values)[count]) {
  switch (activation) {
    case Activation::none: return;
    case Activation::relu: return for_each(values, [](Vec x) { return max(x, Vec{}); });
    case Activation::silu: return apply_logistic_gate(values, [](Vec x) { return x; });
    case Activation::gelu: return apply_gelu(values);
    case Activation::gelu_tanh: {
      // (1 + tanh(u)) / 2 is the logistic function of 2u.
      constexpr float scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
      return apply_logistic_gate(values,
                                 [](Vec x) { return x * polynomial(x * x, scale * 0.044715F, scale); });
    }
    case Activation::tanh: return for_each(values, tanh);
    case Activation::sigmoid: return for_each(values, [](Vec x) { return 1.0F / (1.0F + exp(-x)); });
  }
}

inline Vec activate(Activation activation, Vec x) {
  Vec values[] = {x};
  activate(activation, values);
  return values[0];
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
