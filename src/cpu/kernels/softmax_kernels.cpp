#include "cpu/softmax_kernels.hpp"

#include "blas/simd/math.hpp"
#include "blas/simd/reduce.hpp"

namespace pestle::cpu {

template <Isa isa>
SoftmaxPart weigh_scores(float* scores, int visible, int length) {
  for (int i = visible; i < length; ++i) scores[i] = -__builtin_inff();
  const float largest = simd::maximum(scores, length);
  for (int i = 0; i < length; i += simd::lanes)
    simd::store(scores + i, simd::exp(simd::load(scores + i) - largest));
  return {largest, simd::sum_of_block(scores, length)};
}

template <Isa isa>
void merge_parts(SoftmaxPart& so_far, float* sums, SoftmaxPart block, const float* block_sums,
                 std::int64_t size) {
  const float largest = so_far.largest < block.largest ? block.largest : so_far.largest;
  const simd::Vec old_share = simd::exp(simd::broadcast(so_far.largest - largest));
  const simd::Vec new_share = simd::exp(simd::broadcast(block.largest - largest));
  for (std::int64_t i = 0; i < size; i += simd::lanes) {
    simd::store(sums + i, simd::load(sums + i) * old_share + simd::load(block_sums + i) * new_share);
  }
  so_far = {largest, so_far.total * old_share[0] + block.total * new_share[0]};
}

template SoftmaxPart weigh_scores<simd::isa>(float*, int, int);
template void merge_parts<simd::isa>(SoftmaxPart&, float*, SoftmaxPart, const float*, std::int64_t);

}  // namespace pestle::cpu
