#include "blas/dense/tuning.hpp"

#include <algorithm>

#include "base/integers.hpp"

namespace pestle::blas::dense {

Kernels::Kernels(Isa isa) {
  with_isa(isa, [&]<Isa chosen> {
    vector_width = dense::vector_width<chosen>();
    tile_width = dense::tile_width<chosen>();
    multiply_strip = &dense::multiply_strip<chosen>;
    pack_tiles = &dense::pack_tiles<chosen>;
    transpose = &dense::transpose<chosen>;
    combine_rows = &dense::combine_rows<chosen>;
    chain_rows = &dense::chain_rows<chosen>;
    dot_rows = &dense::dot_rows<chosen>;
  });
}

Blocking choose_blocking(const CacheSizes& caches) {
  const auto floats = [](std::int64_t bytes) { return bytes / std::int64_t{sizeof(float)}; };
  Blocking blocking;
  // A strip of `a` and a tile of `b` then fit L1 together.
  blocking.depth = std::clamp<std::int64_t>(round_up(floats(caches.level1) / 32, line_floats), 128, 512);
  // The rest of L2 is for the rows of `a` and the sums on their way through.
  blocking.block_floats = std::clamp<std::int64_t>(floats(caches.level2) / 2, 32 << 10, 256 << 10);
  // Fewer sums would mean packing `b` more often, which costs more than sums that spill from L3.
  blocking.sums_floats = std::clamp<std::int64_t>(floats(caches.level3) / 2, 512 << 10, 1280 << 10);
  // Over 2,048 rows of 16,384 inputs: packing `b` for each such copy then takes a hundredth of the time.
  blocking.shared_floats = floats(144 << 20);
  // Some ten microseconds.
  blocking.thread_work = 1 << 19;
  return blocking;
}

}  // namespace pestle::blas::dense
