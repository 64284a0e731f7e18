#include "cpu/expert_kernels.hpp"

#include "blas/simd/vec.hpp"

namespace pestle::cpu {

template <Isa isa>
void add_weighted_rows(const ExpertResults& results, std::int64_t columns, float* sum) {
  // All the rows at once, since they come from far apart in memory.
  for (std::int64_t at = 0; at < columns; at += simd::lanes) {
    simd::Vec total{};
    for (std::int64_t i = 0; i < results.count; ++i) {
      const float* row = results.first + results.rows[i] * results.stride;
      total = simd::fma(simd::broadcast(results.routes[i].weight), simd::load_first(row + at, columns - at),
                        total);
    }
    simd::store_first(sum + at, total, columns - at);
  }
}

template void add_weighted_rows<simd::isa>(const ExpertResults&, std::int64_t, float*);

}  // namespace pestle::cpu
