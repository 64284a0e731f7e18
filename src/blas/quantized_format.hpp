// The integer formats of weights and inputs.
//
// A product x . w is computed as x . mean + H(x * multiplier) . H((w - mean) / multiplier) / 64, where H is
// the Hadamard transform of each group of 64 inputs. `mean` takes out what all of a matrix's rows share,
// `multiplier` balances loud inputs against quiet weights, and H spreads what outliers remain. Both
// transformed vectors are then rounded to integer codes with one scale a group, so a group's product is an
// exact integer.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/coded_matrix.hpp"

namespace pestle::blas {

using pestle::group_size;

/// Calls `action.operator()<bits>()`, turning a width of codes into a template argument.
template <class Action>
[[gnu::always_inline]] inline decltype(auto) with_code_width(int bits, const Action& action) {
  if (bits == 4) return action.template operator()<4>();
  if (bits == 8) return action.template operator()<8>();
  if (bits == 6) return action.template operator()<6>();
  if (bits == 5) return action.template operator()<5>();
  return action.template operator()<3>();
}

// A kernel takes a group in 4 chunks of 4 steps, and a step multiplies 4 bytes in each 32-bit lane. The order
// lets whole vectors of floats become codes without a shuffle.
inline constexpr int group_chunks = 4;
inline constexpr int chunk_steps = 4;
inline constexpr int group_steps = group_chunks * chunk_steps;

constexpr int element_at(int chunk, int step, int byte) { return 16 * byte + 4 * step + chunk; }

// Without VNNI, a chunk's products for bytes 0 and 1, and those for bytes 2 and 3, are each added up in 16
// bits. Limits on the Euclidean norms of those 8 codes make that exact, by the Cauchy-Schwarz inequality, and
// cost little precision because transformed values are close to normal.
inline constexpr float max_weight_norm = 194;
inline constexpr float max_input_norm = 165;
inline constexpr float rounding_norm = 1.42F;  ///< What rounding 8 values can add.
static_assert((max_weight_norm + rounding_norm) * (max_input_norm + rounding_norm) < 32767);

/// How many chunks' sums fit 16 bits. Narrower codes are small enough for longer chains.
constexpr int chunks_in_16_bits(int bits) { return bits == 8 ? 1 : bits == 6 ? 2 : group_chunks; }

/// Weight codes are unsigned, and this one stands for zero.
constexpr int zero_code(int bits) { return 1 << (bits - 1); }

/// A *unit* is the fewest chunks whose codes for 16 outputs fill whole cache lines.
constexpr int unit_chunks(int bits) { return bits % 2 == 0 ? 1 : 2; }
constexpr int unit_steps(int bits) { return unit_chunks(bits) * chunk_steps; }
constexpr int unit_bytes(int bits) { return 8 * bits * unit_steps(bits); }
constexpr std::int64_t group_bytes(int bits) { return 8 * bits * group_steps; }

/// Some bits of each byte of one of a unit's lines.
struct CodeField {
  int line;
  int shift;
  int width;
};

/// Where a step of a unit has its codes' bit `from`, and as many of the next as lie beside it. Each line
/// holds as many whole steps as fit, lowest first, and the later steps are made of the bits that are left
/// over.
constexpr CodeField field_of(int bits, int step, int from) {
  const int per_line = 8 / bits;
  const int whole_steps = unit_bytes(bits) / 64 * per_line;
  if (step < whole_steps) return {step / per_line, step % per_line * bits + from, bits - from};
  const int spare = std::max(8 % bits, 1);
  const int place = (step - whole_steps) * bits + from;
  return {place / spare, 8 - spare + place % spare, std::min(spare - place % spare, bits - from)};
}

/// A panel is a series of pairs of groups, each after a cache line of their BF16 scales, [16 outputs][2].
constexpr std::int64_t scales_offset(int bits, std::int64_t group) {
  return group / 2 * (64 + 2 * group_bytes(bits));
}
constexpr std::int64_t codes_offset(int bits, std::int64_t group) {
  return scales_offset(bits, group) + 64 + group % 2 * group_bytes(bits);
}

/// The lowest bit of each of a row's scales is set if the row is centred. One that is nearer to zero than to
/// the mean is not, since a norm may follow an embedding and would make noise of what is left of a quiet one.
inline constexpr std::uint32_t centred_bit = 1;

/// One group of one row of inputs.
struct InputGroup {
  /// The code of the group's element number `i`.
  constexpr int code(int i) const {
    return static_cast<std::int8_t>(codes[i / 4 % 4][i % 4] >> (i / 16 * 8));
  }

  std::int32_t codes[chunk_steps][group_chunks];  ///< Four signed bytes each.
  /// What a sum that begins at each chunk starts from, to cancel `zero_code`; in the instruction set's form.
  std::int32_t starts[group_chunks];
  std::int32_t paired_start;  ///< The same for a whole group of paired_steps.hpp, with AVX-512.
  float scale;
  float mean_product;  ///< x . mean over the whole row; set in the row's first group only.
};

/// The unnormalised Hadamard transform of a group: applying it twice multiplies by 64.
template <class T>
void hadamard(T (&values)[group_size]) {
  for (int distance = group_size / 2; distance > 0; distance /= 2) {
    for (int first = 0; first < group_size; first += 2 * distance) {
      for (int i = first; i < first + distance; ++i) {
        const T sum = values[i] + values[i + distance];
        values[i + distance] = values[i] - values[i + distance];
        values[i] = sum;
      }
    }
  }
}

}  // namespace pestle::blas
