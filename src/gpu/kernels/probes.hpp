// Kernels that do nothing but read, or nothing but multiply: the limits that others are measured against.
#pragma once

#include "gpu/kernels/array_arguments.hpp"
#include "gpu/kernels/tiles.hpp"

namespace pestle::gpu {

/// A result that may be stored cannot be optimised away.
PESTLE_DEVICE void keep(const ProbeArguments& a, Word result) {
  if (result == 0x5eed1e55U) a.memory[0].word[0] = result;
}

PESTLE_KERNEL(probe_reads, block_threads, ProbeArguments) {
  const Index first = Index{block_x()} * probe_chains * block_threads + thread_index();
  Word mixed = 0;
  PESTLE_UNROLL for (int i = 0; i < probe_chains; ++i) {
    const Quad quad = a.memory[smaller(first + i * block_threads, a.count - 1)];
    mixed ^= quad.word[0] ^ quad.word[1] ^ quad.word[2] ^ quad.word[3];
  }
  keep(a, mixed);
}

PESTLE_KERNEL(probe_floats, block_threads, ProbeArguments) {
  const auto seed = static_cast<float>(thread_index());
  float chains[probe_chains];
  PESTLE_UNROLL for (int i = 0; i < probe_chains; ++i) chains[i] = static_cast<float>(i);
  PESTLE_UNROLL_4 for (int round = 0; round < static_cast<int>(a.count); ++round) {
    PESTLE_UNROLL for (float& chain : chains) chain = fma(chain, 0.5F, seed);
  }
  Word mixed = 0;
  PESTLE_UNROLL for (const float chain : chains) mixed += to_bits(chain);
  keep(a, mixed);
}

PESTLE_KERNEL(probe_tiles, block_threads, ProbeArguments) {
  const Fragment x = load_fragment(0, [](int line, int index) {
    const Word pair = to_halves(static_cast<float>(line), static_cast<float>(index));
    return Quad{{pair, pair, pair, pair}};
  });
  Sums chains[probe_chains];
  PESTLE_UNROLL for (int c = 0; c < probe_chains; ++c)
      for_each_sum([&](int i, int j) { chains[c].at[i][j] = static_cast<float>(c); });
  for (int round = 0; round < static_cast<int>(a.count) * Tile::steps; ++round) {
    PESTLE_UNROLL for (Sums& chain : chains) multiply_add(x, x, chain);
  }
  Word mixed = 0;
  PESTLE_UNROLL for (const Sums& chain : chains)
      for_each_sum([&](int i, int j) { mixed += to_bits(chain.at[i][j]); });
  keep(a, mixed);
}

}  // namespace pestle::gpu
