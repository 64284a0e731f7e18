// Attention whose two products are exact sums of bytes, after SageAttention (Zhang et al., 2024).
//
// What a sequence's tokens share is taken out before anything is rounded. The keys' mean changes no softmax,
// the queries' mean gives each key a term that stays a float, and the values' mean is added back at the end.
#include <numbers>

#include "cpu/full_attention_kernel.hpp"
#include "cpu/kernels/query_panel.hpp"

namespace pestle::cpu {
namespace {

using simd::Bits;
using simd::Ints;
using simd::lanes;

constexpr int word_terms = simd::lane_terms;
constexpr int term_bits = 32 / word_terms;
constexpr float largest_code = 127;
/// A weight's code counts from this, so that it has all eight bits.
constexpr int weight_offset = 128;
/// Keeps a quotient finite where all of a row or a column is zero.
constexpr float least_peak = 0x1p-60F;

/// A word of `term(0)`, `term(1)` and so on, each rounded to an integer and then given `bias`.
template <int bias>
[[gnu::always_inline]] inline Ints word_of(const auto& term) {
  Bits word{};
#pragma GCC unroll 4
  for (int i = 0; i < word_terms; ++i)
    word |= (simd::to_bits(term(i) + (simd::rounding_shift + bias)) & ((1U << term_bits) - 1))
            << (i * term_bits);
  return Ints(word);
}

/// Adds each lane's codes to `sums`.
Ints add_codes(Ints sums, Ints word) {
  return simd::add_signed_products(sums, Ints(Bits{} + (word_terms == 4 ? 0x01010101U : 0x00010001U)), word);
}

/// Where `round_head` leaves its results.
struct RoundedHead {
  RoundedHead(float* room, std::int64_t head_size)
      : size(padded_head(head_size)), key_words(ceil_div(head_size, word_terms)), data(room) {}

  /// Each has a value for every column.
  enum Row : std::uint8_t { query_mean, query_factor, key_mean, key_factor, value_mean, value_scale, rows };
  Vec at(Row row, std::int64_t column) const { return simd::load(data + row * size + column); }
  void set(Row row, std::int64_t column, Vec value) const { simd::store(data + row * size + column, value); }

  /// A sum of products starts from what cancels the other operand's bias.
  struct Block {
    float* key_scales;
    float* key_terms;
    float* key_starts;
    float* keys;  ///< [word][token]
    float* value_starts;
    float* values;  ///< [word][column]
  };

  Block block(std::int64_t first_token) const {
    const std::int64_t codes = size * key_block / word_terms;
    float* const start = data + rows * size + first_token / key_block * (3 * key_block + size + 2 * codes);
    float* const keys = start + 3 * key_block;
    return {start, start + key_block, start + 2 * key_block, keys, keys + codes, keys + codes + size};
  }

  std::int64_t size;
  std::int64_t key_words;
  float* data;
};

/// Rounds a vector of tokens from `transpose_tokens`. Calls `keep(index, word)`, and returns their scales.
template <int bias>
[[gnu::always_inline]] inline Vec round_tokens(const float* columns, std::int64_t stride, std::int64_t words,
                                               const auto& keep) {
  Vec peaks[word_terms] = {simd::broadcast(least_peak)};
  for (std::int64_t word = 0; word < words; ++word) {
#pragma GCC unroll 4
    for (int i = 0; i < word_terms; ++i)
      peaks[i] = simd::max(peaks[i], simd::abs(simd::load(columns + (word * word_terms + i) * stride)));
  }
  for (int i = 1; i < word_terms; ++i) peaks[0] = simd::max(peaks[0], peaks[i]);
  const Vec factor = largest_code / peaks[0];
  for (std::int64_t word = 0; word < words; ++word)
    keep(word, word_of<bias>(
                   [&](int i) { return simd::load(columns + (word * word_terms + i) * stride) * factor; }));
  return peaks[0] * (1 / largest_code);
}

void measure_columns(const WholeHead& head, const RoundedHead& rounded) {
  using enum RoundedHead::Row;
  const float share = 1 / static_cast<float>(head.tokens);
  const float scale = head.scale * std::numbers::log2e_v<float>;
  for (std::int64_t i = 0; i < head.size; i += lanes) {
    const auto read = [&](const HeadColumns& matrix, std::int64_t token) {
      return simd::load_first(matrix.data + token * matrix.stride + i, head.size - i);
    };
    Vec queries{}, query_squares{}, keys{}, key_squares{},
        values{};  // NOLINT(readability-isolate-declaration)
    Vec lowest = read(head.values, 0);
    Vec highest = lowest;
    for (std::int64_t token = 0; token < head.tokens; ++token) {
      const Vec query = read(head.queries, token);
      const Vec key = read(head.keys, token);
      const Vec value = read(head.values, token);
      queries += query;
      query_squares += query * query;
      keys += key;
      key_squares += key * key;
      values += value;
      lowest = simd::min(lowest, value);
      highest = simd::max(highest, value);
    }
    // The floor is well above what the subtraction loses.
    const auto variance = [&](Vec sum, Vec squares) {
      return simd::max(squares - sum * sum * share, squares * 0x1p-10F) + least_peak;
    };
    // A column that is loud in the keys is quiet in the queries, or the other way round, so both are evened
    // out.
    const Vec balance =
        simd::sqrt(simd::sqrt(variance(queries, query_squares)) / simd::sqrt(variance(keys, key_squares)));
    const Vec mean = values * share;
    rounded.set(query_mean, i, queries * share);
    rounded.set(query_factor, i, scale / balance);
    rounded.set(key_mean, i, keys * share);
    rounded.set(key_factor, i, balance);
    rounded.set(value_mean, i, mean);
    rounded.set(value_scale, i, (simd::max(highest - mean, mean - lowest) + least_peak) * (1 / largest_code));
  }
}

void round_keys(const WholeHead& head, const RoundedHead& rounded, float* scratch) {
  using enum RoundedHead::Row;
  float* const columns = scratch + rounded.size * lanes;
  float* const mean_query = columns + rounded.size * lanes;
  for (std::int64_t i = 0; i < head.size; i += lanes)
    simd::store(mean_query + i, rounded.at(query_mean, i) * rounded.at(query_factor, i));
  const auto centre = [&](Vec x, std::int64_t i) {
    return (x - rounded.at(key_mean, i)) * rounded.at(key_factor, i);
  };
  for (std::int64_t first = 0; first < head.tokens; first += lanes) {
    transpose_tokens(head, head.keys, first, centre, scratch, columns, lanes);
    const RoundedHead::Block block = rounded.block(first);
    const std::int64_t token = first % key_block;
    Ints sums{};
    simd::store(block.key_scales + token,
                round_tokens<0>(columns, lanes, rounded.key_words, [&](std::int64_t index, Ints word) {
                  simd::store(block.keys + index * key_block + token, Vec(word));
                  sums = add_codes(sums, word);
                }));
    simd::store(block.key_starts + token, Vec(sums * -simd::signed_bias));
    Vec terms[4] = {};
    for (std::int64_t i = 0; i < head.size; i += 4) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) terms[j] += simd::load(columns + (i + j) * lanes) * mean_query[i + j];
    }
    simd::store(block.key_terms + token, (terms[0] + terms[1]) + (terms[2] + terms[3]));
  }
}

/// Tokens past the end fill the last word with zeros.
void round_values(const WholeHead& head, const RoundedHead& rounded) {
  for (std::int64_t first = 0; first < head.tokens; first += key_block) {
    const RoundedHead::Block block = rounded.block(first);
    const std::int64_t tokens = smaller(key_block, head.tokens - first);
    for (std::int64_t i = 0; i < head.size; i += lanes) {
      const Vec mean = rounded.at(RoundedHead::value_mean, i);
      const Vec factor = 1.0F / rounded.at(RoundedHead::value_scale, i);
      const float* const values = head.values.data + first * head.values.stride + i;
      Ints sums{};
      for (std::int64_t token = 0; token < tokens; token += word_terms) {
        const Ints word = word_of<0>([&](int j) {
          if (token + j >= tokens) return Vec{};
          return (simd::load_first(values + (token + j) * head.values.stride, head.size - i) - mean) * factor;
        });
        simd::store(block.values + token / word_terms * rounded.size + i, Vec(word));
        sums = add_codes(sums, word);
      }
      simd::store(block.value_starts + i, Vec(sums * (weight_offset - simd::signed_bias)));
    }
  }
}

/// 255 times 2^x for x up to 0, within a part in 6,000, which is far finer than a byte.
[[gnu::always_inline]] inline Vec byte_weight_of(Vec x) {
  constexpr float shift = simd::rounding_shift + 127;
  x = simd::max(x, simd::broadcast(-40));
  const Vec shifted = x + shift;
  return simd::polynomial(x - (shifted - shift), 14.068F, 61.866F, 176.782F, 254.982F) *
         simd::from_bits(simd::to_bits(shifted) << 23);
}

template <int vecs>
class RoundedPanel : QueryPanel<vecs> {
 public:
  RoundedPanel(const WholeHead& head, float* rounded, std::int64_t first, float* scratch)
      : Base(head, first, scratch),
        rounded_(rounded, head.size),
        weights_(scores_ + key_block * Base::width) {}

  void attend() {
    using enum RoundedHead::Row;
    const auto centre = [&](Vec x, std::int64_t i) {
      return (x - rounded_.at(query_mean, i)) * rounded_.at(query_factor, i);
    };
    for (int v = 0; v < vecs; ++v) {
      float* const columns = place(queries_, 0, v);
      transpose_tokens(head_, head_.queries, Base::first_ + v * lanes, centre, sums_, columns, Base::width);
      query_scales_[v] = round_tokens<simd::signed_bias>(
          columns, Base::width, rounded_.key_words,
          [&](std::int64_t index, Ints word) { simd::store(place(queries_, index, v), Vec(word)); });
    }
    Base::clear_sums();
    const Range seen = Base::seen_keys();
    for (std::int64_t block = seen.begin / key_block * key_block; block < seen.end; block += key_block)
      add_block({block, smaller(head_.tokens, block + key_block)});
    Base::write_results(
        [&](Vec x, std::int64_t i) { return x * rounded_.at(value_scale, i) + rounded_.at(value_mean, i); });
  }

 private:
  using Base = QueryPanel<vecs>;
  using Base::head_, Base::largest_, Base::place, Base::queries_, Base::scores_, Base::sums_, Base::totals_;

  static constexpr auto add = [](Ints sum, Ints codes, Ints biased) {
    return simd::add_signed_products(sum, biased, codes);
  };

  void add_block(Range keys) {
    const RoundedHead::Block block = rounded_.block(keys.begin);
    float* const scores = scores_;
    float* const sums = sums_;
    Base::multiply(
        {block.keys, 1, key_block}, {0, keys.size()}, queries_, rounded_.key_words,
        [&](std::int64_t key, int) { return Ints(simd::broadcast(block.key_starts[key])); }, add,
        [&](std::int64_t key, int v, Ints sum) {
          const Vec scale = query_scales_[v] * block.key_scales[key];
          simd::store(place(scores, key, v),
                      simd::fma(simd::to_floats(sum), scale, simd::broadcast(block.key_terms[key])));
        });
    Base::adjust_scores(keys);
    Vec old_shares[vecs];
    Vec new_shares[vecs];
    for (int v = 0; v < vecs; ++v) weigh(keys.size(), v, old_shares[v], new_shares[v]);
    Base::multiply(
        {block.values, 1, rounded_.size}, {0, head_.size}, weights_, ceil_div(keys.size(), word_terms),
        [&](std::int64_t column, int) { return Ints(simd::broadcast(block.value_starts[column])); }, add,
        [&](std::int64_t column, int v, Ints sum) {
          float* const so_far = place(sums, column, v);
          simd::store(so_far,
                      simd::fma(simd::to_floats(sum), new_shares[v], simd::load(so_far) * old_shares[v]));
        });
  }

  /// Each block's largest weight gets the largest code. The total is of the weights before rounding, so those
  /// that round to nothing count as if they had the mean value.
  [[gnu::always_inline]] void weigh(std::int64_t keys, int v, Vec& old_share, Vec& new_share) {
    const Vec own_largest = Base::largest_score(keys, v);
    const float* const scores = place(scores_, 0, v);
    float* const words = place(weights_, 0, v);
    Vec total{};
    for (std::int64_t key = 0; key < keys; key += word_terms) {
      const Ints word = word_of<simd::signed_bias - weight_offset>([&](int i) {
        if (key + i >= keys) return Vec{};
        const Vec weights = byte_weight_of(simd::load(scores + (key + i) * Base::width) - own_largest);
        total += weights;
        return weights;
      });
      simd::store(words + key / word_terms * Base::width, Vec(word));
    }
    const Vec largest = simd::max(largest_[v], own_largest);
    old_share = weight_of(largest_[v] - largest);
    new_share = weight_of(own_largest - largest);
    totals_[v] = totals_[v] * old_share + total * new_share;
    largest_[v] = largest;
  }

  const RoundedHead rounded_;
  float* const weights_;
  Vec query_scales_[vecs];
};

}  // namespace

template <Isa isa>
void round_head(const WholeHead& head, float* rounded, float* scratch) {
  const RoundedHead places(rounded, head.size);
  measure_columns(head, places);
  round_keys(head, places, scratch);
  round_values(head, places);
}

template <Isa isa>
void attend_rounded_panel(const WholeHead& head, float* rounded, std::int64_t first, float* scratch) {
  cover_panel(head, first, [&]<int vecs>(std::int64_t from) {
    RoundedPanel<vecs>(head, rounded, from, scratch).attend();
  });
}

template void round_head<simd::isa>(const WholeHead&, float*, float*);
template void attend_rounded_panel<simd::isa>(const WholeHead&, float*, std::int64_t, float*);

}  // namespace pestle::cpu
