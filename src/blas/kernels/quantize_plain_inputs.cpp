#include <cstring>

#include "blas/kernels/codes.hpp"
#include "blas/plain_kernels.hpp"
#include "blas/simd/reduce.hpp"

namespace pestle::blas {
namespace {

using simd::Bits;
using simd::Ints;
using simd::lanes;

/// Magnitudes are compared as integers, among which a NaN is the largest.
template <int size>
[[gnu::always_inline]] inline float peak_of(const float* x) {
  const auto larger = [](auto a, auto b) { return a < b ? b : a; };
  Ints peaks[simd::logical_lanes / lanes] = {};
#pragma GCC unroll 8
  for (int v = 0; v < size / lanes; ++v) {
    Ints& peak = peaks[v % (simd::logical_lanes / lanes)];
    peak = larger(peak, simd::load_ints(x + v * lanes) & 0x7fffffff);
  }
  return __builtin_bit_cast(float, simd::fold_lanes(peaks, larger));
}

/// Each lane takes one group, so that no sum crosses lanes.
template <int steps>
[[gnu::always_inline]] inline void add_up(const std::int32_t (&words)[steps][lanes], int bits,
                                          PlainInputs<steps>* out, std::int64_t count) {
  const auto each_byte = [](std::uint32_t value) { return Ints(Bits{} + simd::each_byte * value); };
  // Where sums have 16 bits, only a wide value's upper half is centred.
  const Ints zeros = each_byte(zero_code(sizeof(simd::ByteSum) == 2 && bits == 8 ? 4 : bits));
  Ints with_zeros{};
  Ints with_more{};
  Ints paired{};
#pragma GCC unroll 8
  for (int step = 0; step < steps; ++step) {
    const Ints codes = simd::load_ints(words[step]);
    with_zeros = simd::add_byte_products(with_zeros, zeros, codes);
    with_more = simd::add_byte_products(with_more, zeros | each_byte(1), codes);
    if (step >= 2 * plain_pairs(steps)) {
      paired = simd::add_byte_products(paired, zeros, codes);
    } else if (step % 2 == 1) {
      paired = simd::add_byte_products(paired, simd::load_ints(words[step - 1]) ^ each_byte(128), codes);
    }
  }
  using Sums = simd::ByteSum __attribute__((vector_size(sizeof(Ints))));
  const Ints totals = simd::widen_byte_sums(Ints(Sums(with_more) - Sums(with_zeros)));
  const auto starts = Ints(-Sums(with_zeros));
  const auto paired_starts = Ints(-Sums(paired));
  for (int i = 0; i < count; ++i) {
    out[i].start = starts[i];
    out[i].paired_start = paired_starts[i];
    out[i].sum = static_cast<float>(totals[i]) * out[i].scale;
  }
}

/// Up to `lanes` whole groups. One group's work is a long chain, so they go through each stage together.
template <int steps>
void quantize_groups(const float* x, std::int64_t count, int bits, PlainInputs<steps>* out) {
  constexpr int size = 4 * steps;
  const float per_code = 1 / static_cast<float>(127 - room_for_pairing(bits));
  for (int i = 0; i < count; ++i) {
    const float scale = peak_of<size>(x + i * size) * per_code;
    out[i].scale = scale < 0x1p-50F ? 0x1p-50F : scale;
  }
  std::int32_t words[steps][lanes] = {};
  for (int i = 0; i < count; ++i) {
    const simd::Vec inverse = simd::broadcast(1 / out[i].scale);
    auto* const codes = reinterpret_cast<std::byte*>(out[i].codes);
#pragma GCC unroll 8
    for (int at = 0; at < size; at += lanes)
      simd::store_low_bytes(codes + at, Ints(simd::load(x + i * size + at) * inverse + simd::rounding_shift));
#pragma GCC unroll 8
    for (int step = 0; step < steps; ++step) words[step][i] = out[i].codes[step];
  }
  add_up(words, bits, out, count);
}

template <int steps>
void quantize_row(const float* x, std::int64_t inputs, int bits, PlainInputs<steps>* out) {
  constexpr int size = 4 * steps;
  const std::int64_t whole = inputs / size;
  for (std::int64_t first = 0; first < whole; first += lanes)
    quantize_groups(x + first * size, whole - first < lanes ? whole - first : lanes, bits, out + first);
  if (inputs % size == 0) return;
  float padded[size] = {};
  std::memcpy(padded, x + whole * size, inputs % size * sizeof(float));
  quantize_groups(padded, 1, bits, out + whole);
}

}  // namespace

template <Isa isa>
void quantize_plain_inputs(const float* x, const PackedLayout& layout, InputGroup* room) {
  const int bits = value_bits(layout.coding);
  if (layout.coding.group == 16)
    return quantize_row(x, layout.inputs, bits, reinterpret_cast<PlainInputs<4>*>(room));
  quantize_row(x, layout.inputs, bits, reinterpret_cast<PlainInputs<8>*>(room));
}

template void quantize_plain_inputs<simd::isa>(const float*, const PackedLayout&, InputGroup*);

}  // namespace pestle::blas
