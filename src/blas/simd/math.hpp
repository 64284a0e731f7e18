// Vector functions made of IEEE operations alone, so every instruction set gets the same bits. NaN stays NaN.
// `V` is `Vec`, or the type through which the code generator reads these same formulas.
#pragma once

#include <limits>
#include <numbers>
#include <type_traits>

#include "blas/activation.hpp"
#include "blas/simd/vec.hpp"

namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE {

template <class V>
V all(float value) {
  if constexpr (std::is_same_v<V, Vec>) {
    return broadcast(value);
  } else {
    return value;
  }
}

inline Vec select_less(Vec a, Vec b, Vec x, Vec y) { return a < b ? x : y; }
inline Vec integers_to_floats(Bits bits) { return to_floats(reinterpret_cast<Ints>(bits)); }

/// Coefficients go from the highest power to the constant.
template <class V, class... Floats>
V polynomial(V x, float highest, Floats... rest) {
  V sum = all<V>(highest);
  ((sum = fma(sum, x, all<V>(rest))), ...);
  return sum;
}

/// Within two units in the last place. It is 0 below -87, sparing later products slow subnormals, and
/// infinite from 88.38.
template <class V>
[[gnu::always_inline]] inline V exp(V x) {
  const V clamped = min(x, all<V>(89));
  const V shifted = fma(clamped, all<V>(std::numbers::log2e_v<float>), all<V>(rounding_shift));
  const V n = shifted - rounding_shift;
  const V r = fma(n, all<V>(-0x1.7f7d1cp-20F), fma(n, all<V>(-0x1.62e4p-1F), clamped));
  const V series = polynomial(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  const V power_of_two = from_bits((to_bits(shifted) + 127) << 23);
  return select_less(x, all<V>(-87), all<V>(0), series * power_of_two);
}

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// The same, but it overflows only where e^x does.
template <class V>
V unbounded_exp(V x) {
  const V limit = all<V>(88);
  return exp(select_less(limit, x, x - 1.0F, x)) *
         select_less(limit, x, all<V>(std::numbers::e_v<float>), all<V>(1));
}

/// Within two units in the last place.
template <class V>
V log(V x) {
  const V least_normal = all<V>(0x1p-126F);
  // The mantissa is taken from the root of a half to the root of two.
  constexpr std::uint32_t root_of_half = 0x3f3504f3;
  const auto bits = to_bits(select_less(x, least_normal, x * 0x1p23F, x)) + (0x3f800000 - root_of_half);
  const V exponent = fma(integers_to_floats(bits & 0x7f800000U), all<V>(0x1p-23F),
                         select_less(x, least_normal, all<V>(-150), all<V>(-127)));
  const V f = from_bits((bits & 0x007fffffU) + root_of_half) - 1.0F;
  // log(1 + f) = 2 atanh(s), and 2s = f - fs.
  const V s = f / (f + 2.0F);
  const V rest = s * s * polynomial(s * s, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3);
  const V small = fma(exponent, all<V>(0x1.7f7d1cp-20F), s * (rest - f)) + f;
  const V not_positive =
      select_less(x, all<V>(0), all<V>(std::numeric_limits<float>::quiet_NaN()), x - infinity);
  return select_less(all<V>(0), x,
                     select_less(x, all<V>(infinity), fma(exponent, all<V>(0x1.62e4p-1F), small), x),
                     not_positive);
}

/// A NaN in either wins, and -0 is below 0, so the order in which many are taken does not matter.
template <class V>
V minimum(V a, V b) {
  return from_bits(to_bits(min(a, b)) | to_bits(min(b, a)));
}

template <class V>
V maximum(V a, V b) {
  return -minimum(-a, -b);
}

/// 2^x for x from -126 to 0, within 2e-7 of itself.
template <class V>
[[gnu::always_inline]] inline V exp2(V x) {
  // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
  constexpr float shift = rounding_shift + 127;
  const V shifted = x + shift;
  const V series = polynomial(x - (shifted - shift), 0.0013264727F, 0.009671513F, 0.055507336F, 0.24022242F,
                              0.693147F, 1.0F);
  return series * from_bits(to_bits(shifted) << 23);
}

template <class V, int count>
[[gnu::always_inline]] inline void for_each(V (&values)[count], const auto& function) {
#pragma GCC unroll 16
  for (V& value : values) value = function(value);
}

/// x times the standard normal distribution function. The logarithm of that function's tail is close to a
/// polynomial, which is fitted here for the least error in the result: under 2e-7. Each loop is a chain
/// short enough for a processor to overlap several of its turns.
template <class V, int count>
[[gnu::always_inline]] inline void apply_gelu(V (&values)[count]) {
  const auto distance = [](V x) { return min(abs(x), all<V>(8)); };
  V exponents[count];
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) {
    exponents[i] = computed_here(polynomial(distance(values[i]), 2.386279e-5F, -0.0006893507F, 0.007823531F,
                                            -0.053027697F, -0.4590415F, -1.1511219F, -1.0F));
  }
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i)
    values[i] = max(values[i], all<V>(0)) - distance(values[i]) * exp2(exponents[i]);
}

/// x times the logistic function of `argument(x)`, in two loops for the same reason.
template <class V, int count>
[[gnu::always_inline]] inline void apply_logistic_gate(V (&values)[count], const auto& argument) {
  V powers[count];
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) powers[i] = computed_here(exp(-argument(values[i])));
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) values[i] = values[i] / (1.0F + powers[i]);
}

template <class V>
V clamp_magnitude(V x, float limit) {
  return max(min(x, all<V>(limit)), all<V>(-limit));
}

/// A minimax quotient, with a relative error below 3.1e-7. From 9.02 on, tanh rounds to 1.
template <class V>
V tanh(V x) {
  const V near = clamp_magnitude(x, 9.02F);
  const V square = near * near;
  const V above = polynomial(square, 1.3384281e-8F, 2.0635816e-5F, 3.4974574e-3F, 0.13382687F, 1.0F);
  const V below = polynomial(square, 7.7902456e-7F, 3.2885166e-4F, 2.588436e-2F, 0.46716008F, 1.0F);
  return clamp_magnitude(near * above / below, 1);
}

template <class V, int count>
[[gnu::always_inline]] inline void activate(Activation activation, V (&values)[count]) {
  switch (activation) {
    case Activation::none: return;
    case Activation::relu: return for_each(values, [](V x) { return max(x, all<V>(0)); });
    case Activation::silu: return apply_logistic_gate(values, [](V x) { return x; });
    case Activation::gelu: return apply_gelu(values);
    case Activation::gelu_tanh: {
      // (1 + tanh(u)) / 2 is the logistic function of 2u.
      constexpr float scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
      return apply_logistic_gate(values, [](V x) { return x * polynomial(x * x, scale * 0.044715F, scale); });
    }
    case Activation::tanh: return for_each(values, tanh<V>);
    case Activation::sigmoid: return for_each(values, [](V x) { return 1.0F / (1.0F + exp(-x)); });
  }
}

template <class V>
V activate(Activation activation, V x) {
  V values[] = {x};
  activate(activation, values);
  return values[0];
}

}  // namespace pestle::simd::inline PESTLE_SIMD_NAMESPACE
