#include "cpu/expert_kernels.hpp"

#include "blas/simd/vec.hpp"

namespace pestle::cpu {

template <Isa isa>
void add_weighted_row(const float* row, float weight, bool is_first, std::int64_t columns, float* sum) {
  const simd::Vec weights = simd::broadcast(weight);
  for (std::int64_t at = 0; at < columns; at += simd::lanes) {
    const std::int64_t count = columns - at;
    const simd::Vec before = is_first ? simd::Vec{} : simd::load_first(sum + at, count);
    simd::store_first(sum + at, simd::fma(weights, simd::load_first(row + at, count), before), count);
  }
}

template void add_weighted_row<simd::isa>(const float*, float, bool, std::int64_t, float*);

}  // namespace pestle::cpu
