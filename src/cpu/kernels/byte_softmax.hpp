// One row's softmax over a block of a q8 cache, where every key and every value has a scale of its own.
#pragma once

#include "cpu/kernels/block_pages.hpp"
#include "cpu/kernels/block_softmax.hpp"
#include "cpu/kernels/integer_rows.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

/// Works on whole pages. Whatever the tokens that it does not see hold, they get a weight of zero.
class ByteSoftmax {
 public:
  ByteSoftmax(const BlockPages& pages, std::int64_t scales_offset, int tokens)
      : pages_(pages), scales_offset_(scales_offset), tokens_(tokens) {}

  /// Turns sums of bytes into scores, and returns the largest. `fine_sums` may be null.
  [[gnu::always_inline]] float score(float* sums, const float* fine_sums, float query_scale,
                                     Range seen) const {
    if (fine_sums != nullptr) query_scale *= 1 / fine_units;
    Vec largest[parts];
    for (Vec& part : largest) part = simd::broadcast(-__builtin_inff());
    for_vectors(pages_.keys, seen, [&](int token, Vec scales, const auto& if_seen) {
      Vec sum = simd::load(sums + token);
      if (fine_sums != nullptr) sum = with_fine(sum, simd::load(fine_sums + token));
      const Vec scores = if_seen(sum * (scales * query_scale), -__builtin_inff());
      simd::store(sums + token, scores);
      largest[part_of(token)] = simd::max(largest[part_of(token)], scores);
    });
    return simd::fold_lanes(largest, [](auto a, auto b) { return a < b ? b : a; });
  }

  /// Turns scores into weights times their values' scales, and sets the softmax's total.
  [[gnu::always_inline]] ByteScale weigh(float* scores, Softmax& softmax, Range seen) const {
    const float largest = softmax.largest;
    Vec totals[parts] = {};
    Peak peak;
    for_vectors(pages_.values, seen, [&](int token, Vec scales, const auto& if_seen) {
      const Vec weights = weight_of(simd::load(scores + token) - largest);
      totals[part_of(token)] += weights;
      const Vec scaled = if_seen(weights * scales, 0);
      simd::store(scores + token, scaled);
      peak.add(scaled);
    });
    softmax.total = simd::fold_lanes(totals, [](auto a, auto b) { return a + b; });
    return ByteScale(peak);
  }

 private:
  static constexpr int parts = simd::logical_lanes / simd::lanes;

  static int part_of(int token) { return static_cast<unsigned>(token) / simd::lanes % parts; }

  [[gnu::always_inline]] void for_vectors(const std::byte* const* halves, Range seen,
                                          const auto& action) const {
    for (int page = 0; page * device::page_tokens < tokens_; ++page) {
      const int first = page * device::page_tokens;
      const auto* scales = reinterpret_cast<const float*>(halves[page] + scales_offset_);
      if (seen.begin <= first && first + device::page_tokens <= seen.end) [[likely]] {
#pragma GCC unroll 16
        for (int i = 0; i < device::page_tokens; i += simd::lanes)
          action(first + i, simd::load(scales + i), [](Vec value, float /*otherwise*/) { return value; });
        continue;
      }
#pragma GCC unroll 4
      for (int i = 0; i < device::page_tokens; i += simd::lanes) {
        const Vec tokens = simd::load(lane_numbers) + static_cast<float>(first + i);
        const auto is_seen =
            (tokens >= static_cast<float>(seen.begin)) & (tokens < static_cast<float>(seen.end));
        action(first + i, simd::load(scales + i),
               [&](Vec value, float otherwise) { return is_seen ? value : simd::broadcast(otherwise); });
      }
    }
  }

  const BlockPages& pages_;
  std::int64_t scales_offset_;
  int tokens_;
};

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
