#include "blas/plain_kernels.hpp"
#include "blas/simd/hadamard.hpp"
#include "blas/simd/reduce.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

using simd::Bits;
using simd::Ints;
using simd::lanes;
using simd::Vec;

constexpr int group_vecs = group_size / lanes;
/// The vectors that hold one byte of each of a group's 16 words of codes.
constexpr int plane_vecs = group_vecs / 4;

using Quad = float __attribute__((vector_size(16)));
using StartQuad = simd::ByteSum __attribute__((vector_size(16)));

/// `hadamard`, in registers.
[[gnu::always_inline]] inline void transform(Vec (&values)[group_vecs]) {
#pragma GCC unroll 16
  for (Vec& value : values) value = simd::hadamard_of_lanes(value);
#pragma GCC unroll 4
  for (int distance = 1; distance < group_vecs; distance *= 2) {
#pragma GCC unroll 16
    for (int i = 0; i < group_vecs; ++i) {
      if ((i & distance) != 0) continue;
      const Vec sum = values[i] + values[i + distance];
      values[i + distance] = values[i] - values[i + distance];
      values[i] = sum;
    }
  }
}

/// For each chunk, the sum over its steps.
template <class Result, class Vector>
Result add_steps(const Vector (&words)[plane_vecs]) {
  Result steps[chunk_steps];
  std::memcpy(steps, words, sizeof steps);
  return (steps[0] + steps[2]) + (steps[1] + steps[3]);
}

/// The least scale that keeps every code, and the sum of each pair of codes, within a signed byte, also
/// with `room` added to a code, and the norms within `max_input_norm`. It is NaN if a value is, or overflows
/// when squared.
[[gnu::always_inline]] inline float least_scale(const Vec (&values)[group_vecs], int room) {
  constexpr float limit = 126.99F;
  const float stretch = limit / (limit - static_cast<float>(room));
  const auto larger = [](auto a, auto b) { return a < b ? b : a; };
  Vec peaks[plane_vecs] = {};
  Quad norms{};
  for (int byte = 0; byte < 4; byte += 2) {
    Vec squares[plane_vecs];
    for (int v = 0; v < plane_vecs; ++v) {
      const Vec a = values[byte * plane_vecs + v];
      const Vec b = values[(byte + 1) * plane_vecs + v];
      peaks[v] = larger(larger(peaks[v], simd::abs(a + b)), larger(simd::abs(a), simd::abs(b)) * stretch);
      squares[v] = a * a + b * b;
    }
    norms = larger(add_steps<Quad>(squares), norms);
  }
  const float norm = larger(larger(norms[0], norms[1]), larger(norms[2], norms[3]));
  if (!(norm < __builtin_inff())) return __builtin_nanf("");
  const float by_peak = simd::fold_lanes(peaks, larger) * (1 / limit);
  return larger(larger(by_peak, __builtin_sqrtf(norm) * (1 / max_input_norm)), 0x1p-50F);
}

/// Cancels what a group's paired steps add for its inputs alone, and `zeros` in the other steps.
template <class Words>
[[gnu::always_inline]] inline std::int32_t paired_start(Words words, Words zeros) {
  if constexpr (sizeof words == sizeof InputGroup::codes) {
    Words is_plain{};
    Words is_second{};
#pragma GCC unroll 16
    for (int step = 0; step < group_steps; ++step)
      (is_paired(step / 2) ? is_second : is_plain)[step % 4 * 4 + step / 4] =
          is_paired(step / 2) ? -(step % 2) : -1;
    const Words firsts =
        __builtin_shufflevector(words, words, 0, 1, 2, 3, 0, 1, 2, 3, 8, 9, 10, 11, 8, 9, 10, 11);
    const Words others = (Words(Bits(firsts) ^ 0x80808080U) & is_second) | (zeros & is_plain);
    const Words products[] = {simd::add_byte_products(Words{}, others, words)};
    return -simd::fold_lanes(products, [](auto a, auto b) { return a + b; });
  }
  return 0;
}

[[gnu::always_inline]] inline void store_codes(const Vec (&values)[group_vecs], int bits, InputGroup& group) {
  const Vec inverse = simd::broadcast(1 / group.scale);
  const auto zeros = Ints(Bits{} + 0x01010101U * zero_code(bits));
  Ints zero_products[plane_vecs];
  for (int v = 0; v < plane_vecs; ++v) {
    Bits words{};
    for (int byte = 0; byte < 4; ++byte) {
      const Bits code = simd::to_bits(values[byte * plane_vecs + v] * inverse + simd::rounding_shift);
      words |= (code & 0xff) << (8 * byte);
    }
    std::memcpy(reinterpret_cast<std::byte*>(group.codes) + v * sizeof words, &words, sizeof words);
    group.paired_start = paired_start(Ints(words), zeros);
    zero_products[v] = simd::add_byte_products(Ints{}, zeros, Ints(words));
  }
  auto sums = add_steps<StartQuad>(zero_products);
  if (chunks_per_chain<simd::ByteSum>(bits) >= 2)
    sums += StartQuad(__builtin_shufflevector(Quad(sums), Quad(sums), 1, 0, 3, 2));
  if (chunks_per_chain<simd::ByteSum>(bits) == 4)
    sums += StartQuad(__builtin_shufflevector(Quad(sums), Quad(sums), 2, 3, 0, 1));
  sums = -sums;
  std::memcpy(group.starts, &sums, sizeof sums);
}

/// The group that starts at input `first`, transformed.
[[gnu::always_inline]] inline void read_group(const float* x, const PackedMatrix& weights, std::int64_t first,
                                              Vec (&values)[group_vecs], Vec (&mean_products)[plane_vecs]) {
  const std::int64_t inputs = weights.layout.inputs;
  alignas(64) float padded[group_size];
  const float* from = x + first;
  if (inputs - first < group_size) {
    for (int i = 0; i < group_size; ++i) padded[i] = first + i < inputs ? from[i] : 0;
    from = padded;
  }
#pragma GCC unroll 16
  for (int v = 0; v < group_vecs; ++v) {
    const Vec value = simd::load(from + v * lanes);
    mean_products[v % plane_vecs] += value * simd::load(weights.means() + first + v * lanes);
    values[v] = value * simd::load(weights.multipliers() + first + v * lanes);
  }
  transform(values);
}

}  // namespace

template <Isa isa>
void quantize_inputs(const float* x, const PackedMatrix& weights, InputGroup* groups) {
  if (weights.layout.coding.is_plain()) return quantize_plain_inputs<isa>(x, weights.layout, groups);
  // One group's work is a long chain, so several go through each stage together and overlap.
  constexpr std::int64_t together = 12;
  const PackedMatrix matrix = weights;  // A copy, which the stores below cannot alias.
  const std::int64_t all = matrix.layout.groups();
  const int room = room_for_pairing(matrix.layout.coding.bits);
  Vec mean_products[plane_vecs] = {};
  for (std::int64_t first = 0; first < all; first += together) {
    const std::int64_t count = all - first < together ? all - first : together;
    InputGroup* const out = groups + first;
    Vec values[together][group_vecs];
    for (int i = 0; i < count; ++i) read_group(x, matrix, (first + i) * group_size, values[i], mean_products);
    for (int i = 0; i < count; ++i) out[i].scale = least_scale(values[i], room);
    for (int i = 0; i < count; ++i) store_codes(values[i], matrix.layout.coding.bits, out[i]);
  }
  groups[0].mean_product = simd::fold_lanes(mean_products, [](auto a, auto b) { return a + b; });
}

template void quantize_inputs<simd::isa>(const float*, const PackedMatrix&, InputGroup*);

}  // namespace pestle::blas
