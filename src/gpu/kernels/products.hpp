// Prepared inputs times packed weights, on the matrix units: `matvec` for few rows and `gemm` for many.
#pragma once

#include "gpu/kernels/epilogue.hpp"
#include "gpu/kernels/weights.hpp"

namespace pestle::gpu {

inline constexpr int group_quads = group_inputs / 8;

PESTLE_DEVICE int chain_groups(const PackedWeights& weights) {
  return (weights.groups + product_chains - 1) / product_chains;
}

/// From the sums of one line of both of a panel's tiles to the outputs.
PESTLE_DEVICE void finish_line(const ProductArguments& a, const PackedWeights& weights, Index row, int panel,
                               int line, float first, float second, int expert = 0) {
  const auto unscale = [&](float sum, int tile) {
    const float factor = weights.factors[Index{panel} * panel_lines + tile * tile_size + line];
    if (weights.bits == 16) return sum * factor * a.prepared.scales[row];
    return fma(sum, a.prepared.scales[row], factor * a.prepared.mean_products[row]);
  };
  first = unscale(first, 0);
  second = unscale(second, 1);
  const int tiles = a.epilogue.gated ? 1 : 2;
  PESTLE_ROLLED for (int tile = 0; tile < tiles; ++tile) finish_output(
      a.epilogue, row, (panel * tiles + tile) * tile_size + line, tile == 0 ? first : second, second, expert);
}

struct MatvecShared {
  /// [chains][2 tiles][16 rows][16 lines]
  Shared<float, product_chains * 2 * tile_size * tile_size> sums;

  PESTLE_DEVICE float& at(int chain, int tile, int row, int line) {
    return sums[((chain * 2 + tile) * tile_size + row) * tile_size + line];
  }
};

/// A block takes a panel and up to 16 rows, and each of its waves one chain.
template <int bits>
PESTLE_DEVICE void matvec(const ProductArguments& a) {
  auto& shared = shared_memory<MatvecShared>();
  const int tile_index = block_x() / a.panels;
  const int panel = block_x() % a.panels;
  const int first_row = tile_index * tile_size;
  const ExpertTile own =
      a.tiles ? a.tiles[tile_index]
              : ExpertTile{0, first_row, smaller(static_cast<int>(a.rows) - first_row, tile_size)};
  if (own.rows == 0) return;
  const PackedWeights weights = of_expert(a.weights, own.expert);

  // Bandwidth comes from having many loads in flight, so a lane asks for up to 64 registers before it uses
  // any.
  constexpr int fitting = 256 / sizeof(WeightBlock<bits>::cells);
  constexpr int ahead = fitting < 4 ? fitting : 4;
  const int begin = wave_index() * chain_groups(weights);
  const int end = smaller(begin + chain_groups(weights), weights.groups);
  Sums chains[2] = {};
  for (int first = begin; first < end; first += ahead) {
    WeightBlock<bits> blocks[ahead];
    PESTLE_UNROLL for (int i = 0; i < ahead; ++i) blocks[i].load(weights, panel, smaller(first + i, end - 1));
    PESTLE_UNROLL for (int i = 0; i < ahead; ++i) {
      if (first + i >= end) continue;
      const auto quad_at = [&](int line, int index) {
        const Index row = own.first_row + smaller(line, own.rows - 1);
        return a.prepared.halves[(row * weights.groups + first + i) * group_quads + index];
      };
      blocks[i].multiply([&](int step) { return load_fragment(step, quad_at); }, chains);
    }
  }

  PESTLE_UNROLL for (int tile = 0; tile < 2; ++tile) {
    for_each_sum([&](int i, int j) {
      if (Tile::row(i) < own.rows)
        shared.at(wave_index(), tile, Tile::row(i), Tile::column(j)) = chains[tile].at[i][j];
    });
  }
  barrier();
  const int row = thread_index() / tile_size;
  const int line = thread_index() % tile_size;
  if (row >= own.rows) return;
  float totals[2] = {};
  PESTLE_UNROLL for (int chain = 0; chain < product_chains; ++chain) {
    PESTLE_UNROLL for (int tile = 0; tile < 2; ++tile) totals[tile] += shared.at(chain, tile, row, line);
  }
  finish_line(a, weights, own.first_row + row, panel, line, totals[0], totals[1], own.expert);
}

inline constexpr int gemm_rows = geometries[static_cast<int>(matrix_unit)].gemm_rows;
inline constexpr int gemm_threads = gemm_waves * wave_size;

union GemmShared {
  /// [2 stages][rows][a group and one quad]. The spare quad puts neighbouring rows in different banks.
  Shared<Quad, 2 * gemm_rows*(group_quads + 1)> inputs;
  /// At the end, [waves][rows][2 tiles][16 lines].
  Shared<float, gemm_waves * gemm_rows * panel_lines> sums;

  PESTLE_DEVICE Quad& input(int group, int row, int index) {
    return inputs[(group % 2 * gemm_rows + row) * (group_quads + 1) + index];
  }
  PESTLE_DEVICE float& sum(int wave, int row, int tile, int line) {
    return sums[(wave * gemm_rows + row) * panel_lines + tile * tile_size + line];
  }
};

/// A block takes `gemm_rows` rows, which it shares through LDS. Each wave takes a panel, which nobody else in
/// the block needs and which therefore goes straight to registers.
template <int bits>
PESTLE_DEVICE void gemm(const ProductArguments& a) {
  auto& shared = shared_memory<GemmShared>();
  const PackedWeights& weights = a.weights;
  // Blocks that run together read the same weights.
  const int row_blocks = static_cast<int>((a.rows + gemm_rows - 1) / gemm_rows);
  const Index first_row = Index{block_x() % row_blocks} * gemm_rows;
  const int first_panel = block_x() / row_blocks * gemm_waves;
  const int panel = smaller(first_panel + wave_index(), a.panels - 1);

  constexpr int row_tiles = gemm_rows / tile_size;
  constexpr int staged = gemm_rows * group_quads / gemm_threads;
  // RDNA has no registers for a second block of weights.
  constexpr bool loads_ahead = Tile::steps == 1;
  Quad next_inputs[staged];
  WeightBlock<bits> next_block;
  const auto fetch = [&](int group) {
    PESTLE_UNROLL for (int i = 0; i < staged; ++i) {
      const int place = i * gemm_threads + thread_index();
      const Index row = smaller(first_row + place / group_quads, a.rows - 1);
      next_inputs[i] =
          in_registers(a.prepared.halves[(row * weights.groups + group) * group_quads + place % group_quads]);
    }
    if constexpr (loads_ahead) next_block.load(weights, panel, group);
  };

  Sums totals[row_tiles][2] = {};
  fetch(0);
  PESTLE_ROLLED for (int begin = 0; begin < weights.groups; begin += chain_groups(weights)) {
    Sums chains[row_tiles][2] = {};
    const int end = smaller(begin + chain_groups(weights), weights.groups);
    PESTLE_ROLLED for (int group = begin; group < end; ++group) {
      PESTLE_UNROLL for (int i = 0; i < staged; ++i) {
        const int place = i * gemm_threads + thread_index();
        shared.input(group, place / group_quads, place % group_quads) = next_inputs[i];
      }
      if constexpr (!loads_ahead) next_block.load(weights, panel, group);
      const WeightBlock<bits> block = next_block;
      // With two stages, this barrier also keeps the group after next from overwriting this one too soon.
      barrier();
      fetch(smaller(group + 1, weights.groups - 1));
      PESTLE_UNROLL for (int r = 0; r < row_tiles; ++r) {
        const auto quad_at = [&](int line, int index) {
          return shared.input(group, r * tile_size + line, index);
        };
        block.multiply([&](int step) { return load_fragment(step, quad_at); }, chains[r]);
      }
    }
    PESTLE_UNROLL for (int t = 0; t < 2 * row_tiles; ++t)
        for_each_sum([&](int i, int j) { totals[t / 2][t % 2].at[i][j] += chains[t / 2][t % 2].at[i][j]; });
  }

  // Through LDS, the epilogue is a short loop whose writes are coalesced.
  barrier();
  PESTLE_UNROLL for (int t = 0; t < 2 * row_tiles; ++t) {
    for_each_sum([&](int i, int j) {
      shared.sum(wave_index(), t / 2 * tile_size + Tile::row(i), t % 2, Tile::column(j)) =
          totals[t / 2][t % 2].at[i][j];
    });
  }
  barrier();
  const int line = thread_index() % tile_size;
  const int wave = thread_index() / tile_size % gemm_waves;
  if (first_panel + wave >= a.panels) return;
  constexpr int row_threads = tile_size * gemm_waves;
  for (int row = thread_index() / row_threads; row < gemm_rows && first_row + row < a.rows;
       row += gemm_threads / row_threads) {
    finish_line(a, weights, first_row + row, first_panel + wave, line, shared.sum(wave, row, 0, line),
                shared.sum(wave, row, 1, line));
  }
}

inline constexpr int matvec_threads = product_chains * wave_size;

PESTLE_KERNEL(matvec_f16, matvec_threads, ProductArguments) { matvec<16>(a); }
PESTLE_KERNEL(matvec_q8, matvec_threads, ProductArguments) { matvec<8>(a); }
PESTLE_KERNEL(matvec_q4, matvec_threads, ProductArguments) { matvec<4>(a); }
PESTLE_KERNEL(gemm_f16, gemm_threads, ProductArguments) { gemm<16>(a); }
PESTLE_KERNEL(gemm_q8, gemm_threads, ProductArguments) { gemm<8>(a); }
PESTLE_KERNEL(gemm_q4, gemm_threads, ProductArguments) { gemm<4>(a); }

}  // namespace pestle::gpu
