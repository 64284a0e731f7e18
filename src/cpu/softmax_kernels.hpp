// Softmax in blocks, for attention. kernels/ defines these for each instruction set.
#pragma once

#include <cstdint>

#include "base/isa.hpp"

namespace pestle::cpu {

/// A softmax over some keys, not yet divided: the weights are exp(score - largest), and they add up to
/// `total`.
struct SoftmaxPart {
  float largest = 0;
  float total = 0;
};

/// Turns the first `visible` scores into weights, and the rest of the `length`, a multiple of 16, into zeros.
template <Isa isa>
SoftmaxPart weigh_scores(float* scores, int visible, int length);

/// Adds a later block's part, and its weighted values, to those so far. `size` is a multiple of 16.
template <Isa isa>
void merge_parts(SoftmaxPart& so_far, float* sums, SoftmaxPart block, const float* block_sums,
                 std::int64_t size);

}  // namespace pestle::cpu
