// Writing a step's keys and values to their pages, and reading them back as halves.
#pragma once

#include "gpu/kernels/attention_arguments.hpp"
#include "gpu/kernels/teams.hpp"

namespace pestle::gpu {

/// The keys, or the values, of one head in one page.
struct HalfPage {
  Global<Byte> start;
  int row_bytes;

  PESTLE_DEVICE Global<Byte> row(int token) const { return start + token * row_bytes; }
  PESTLE_DEVICE float& scale(int token) const { return row(page_keys).as<float>()[token]; }

  /// Eight numbers of a token's row.
  template <CacheNumber type>
  PESTLE_DEVICE Quad read(int token, int index) const {
    Quad halves;
    if constexpr (type == CacheNumber::f16) {
      halves = row(token).as<Quad>()[index];
    } else if constexpr (type == CacheNumber::f32) {
      PESTLE_UNROLL for (int i = 0; i < 2; ++i) {
        const Quad floats = row(token).as<Quad>()[2 * index + i];
        halves.word[2 * i] = to_halves(floats.number[0], floats.number[1]);
        halves.word[2 * i + 1] = to_halves(floats.number[2], floats.number[3]);
      }
    } else {
      const LongWord codes = row(token).as<LongWord>()[index];
      const float unit = scale(token);
      const auto at = [&](int i) {
        return static_cast<float>(static_cast<signed char>(codes >> 8 * i)) * unit;
      };
      PESTLE_UNROLL for (int i = 0; i < 4; ++i) halves.word[i] = to_halves(at(2 * i), at(2 * i + 1));
    }
    return halves;
  }
};

PESTLE_DEVICE HalfPage half_page(const CacheView& cache, const Segment& segment, int page, int head,
                                 int half) {
  const int pages = (segment.first_position + segment.tokens + page_keys - 1) / page_keys;
  const Index offset =
      cache.page_table ? cache.page_table[segment.first_page + cache.group * pages + page] * cache.frame_bytes
                       : Index{segment.first_token + page * page_keys} * cache.row_bytes;
  return {cache.first_frame + (offset + (2 * head + half) * cache.half_bytes), cache.row_bytes};
}

/// What overflows becomes NaN, because an infinite key could pass for one that merely has no weight.
PESTLE_DEVICE float within_half(float x) { return magnitude(x) < 65520.0F ? x : not_a_number(); }

/// A wave takes one head of one token: a query's, a key's or a value's.
PESTLE_KERNEL(store_heads, block_threads, AttentionArguments) {
  const int all_heads = a.heads + (a.reads_source ? 0 : 2 * a.kv_heads);
  for_each_row<wave_size>(Index{a.tokens} * all_heads, [&](Index task, int lane) {
    const int token = static_cast<int>(task / all_heads);
    const int kv_index = static_cast<int>(task % all_heads) - a.heads;
    const bool is_query = kv_index < 0;
    const bool is_value = kv_index >= a.kv_heads;
    const int head = is_query ? kv_index + a.heads : kv_index % a.kv_heads;
    const Global<const float> from = (is_query   ? a.queries[token]
                                      : is_value ? a.values[token]
                                                 : a.keys[token]) +
                                     head * a.head_size;
    // Before keys are rounded to bytes, a rotation spreads their outliers. Queries turn with them.
    const int mixed = a.cache.type != CacheNumber::q8 || is_value ? 1 : a.size % 32 == 0 ? 32 : 16;
    const auto for_each_number = [&](const auto& action) {
      for (int first = 0; first < a.size; first += wave_size) {
        const int index = first + lane;
        const float x = hadamard_of_lanes(index < a.head_size ? from[index] : 0, mixed);
        if (index < a.size)
          action(index, within_half(x * (mixed == 1 ? 1 : mixed == 16 ? 0.25F : 0.176776695F)));
      }
    };
    const auto write_halves = [&](Global<HalfBits> to) {
      for_each_number([&](int index, float x) { to[index] = to_half(x); });
    };
    if (is_query)
      return write_halves(a.query_halves.as<HalfBits>() + (Index{token} * a.heads + head) * a.size);

    const Segment segment =
        a.segments[find_segment(a.segment_count, token, [&](int i) { return a.segments[i].first_token; })];
    const int position = segment.first_position + token - segment.first_token;
    const HalfPage page = half_page(a.cache, segment, position / page_keys, head, is_value ? 1 : 0);
    const Global<Byte> row = page.row(position % page_keys);
    if (a.cache.type == CacheNumber::f16) return write_halves(row.as<HalfBits>());
    if (a.cache.type == CacheNumber::f32)
      return for_each_number([&](int index, float x) { row.as<float>()[index] = x; });
    float peak = 0;
    for_each_number([&](int /*index*/, float x) { peak = maximum(peak, magnitude(x)); });
    peak = combine_lanes<wave_size>(peak, Maximum());
    if (lane == 0) page.scale(position % page_keys) = peak / 127;
    const float factor = peak > 0x1p-100F ? 127 / peak : 0;
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    for_each_number(
        [&](int index, float x) { row[index] = static_cast<Byte>(to_bits(x * factor + 0x1.8p23F)); });
  });
}

}  // namespace pestle::gpu
