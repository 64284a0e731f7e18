// Softmax in blocks. Scores are in units of ln 2, so that weights are powers of two.
#pragma once

#include <cstdint>

#include "blas/simd/math.hpp"
#include "blas/simd/reduce.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

using simd::Vec;

/// A softmax over some keys, not yet divided: the weights are 2^(score - largest), and add up to `total`.
struct Softmax {
  float largest;
  float total;
};

inline constexpr float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/// 2^x. It is 0 below -64, which spares later products slow subnormals.
inline Vec weight_of(Vec x) { return x < -64.0F ? Vec{} : simd::exp2(x); }

/// A sink that is 2^64 times every other weight leaves them nothing, and a larger one would overflow.
inline Vec total_with_sink(Vec largest, Vec total, float sink) {
  const Vec lead = sink - largest;
  return total + weight_of(lead > 64.0F ? simd::broadcast(64) : lead);
}

/// Hides the rest of the last 16 scores, whatever they hold, and returns the largest of the `visible` ones.
inline float mask_scores(float* scores, int visible) {
  const int whole = (visible - 1) / simd::logical_lanes * simd::logical_lanes;
  for (int lane = 0; lane < simd::logical_lanes; lane += simd::lanes) {
    const auto seen = simd::load(lane_numbers + lane) < static_cast<float>(visible - whole);
    float* last = scores + whole + lane;
    simd::store(last, seen ? simd::load(last) : simd::broadcast(-__builtin_inff()));
  }
  return simd::maximum(scores, whole + simd::logical_lanes);
}

/// Turns masked scores into weights, and returns their total.
inline float weigh_scores(float* scores, int visible, float largest) {
  Vec totals[simd::logical_lanes / simd::lanes] = {};
  for (const float* end = scores + visible; scores < end;) {
    for (Vec& total : totals) {
      const Vec weights = weight_of(simd::load(scores) - largest);
      simd::store(scores, weights);
      total += weights;
      scores += simd::lanes;
    }
  }
  return simd::fold_lanes(totals, [](auto a, auto b) { return a + b; });
}

/// Adds a later block's softmax, and its weighted values, to those so far. `size` is a multiple of 16.
inline void merge_softmax(Softmax& so_far, float* sums, Softmax block, const float* block_sums,
                          std::int64_t size) {
  const float largest = so_far.largest < block.largest ? block.largest : so_far.largest;
  const Vec old_share = weight_of(simd::broadcast(so_far.largest - largest));
  const Vec new_share = weight_of(simd::broadcast(block.largest - largest));
  for (std::int64_t i = 0; i < size; i += simd::lanes)
    simd::store(sums + i, simd::fma(simd::load(sums + i), old_share, simd::load(block_sums + i) * new_share));
  so_far = {largest, so_far.total * old_share[0] + block.total * new_share[0]};
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
