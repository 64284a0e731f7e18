// Reading packed weights, and getting inputs ready for them.
#pragma once

#include "gpu/kernels/product_arguments.hpp"
#include "gpu/kernels/teams.hpp"
#include "gpu/kernels/tiles.hpp"

namespace pestle::gpu {

PESTLE_DEVICE PackedWeights of_expert(PackedWeights weights, int expert) {
  const Index bytes = expert * weights.expert_bytes;
  weights.multipliers = weights.multipliers + bytes / 4;
  weights.means = weights.means + bytes / 4;
  weights.factors = weights.factors + bytes / 4;
  weights.blocks = weights.blocks + bytes / 16;
  return weights;
}

/// One line's cell of both of a block's tiles, as it is stored.
template <int bits>
struct StoredCells {
  Quad piece[bits / 4];

  PESTLE_DEVICE void load(Global<const Quad> block, int line, int cell) {
    PESTLE_UNROLL for (int i = 0; i < bits / 4; ++i) piece[i] =
        block[i * piece_quads + line * line_cells + cell];
  }

  /// A word's halves each hold 16 / bits codes. A code in the mantissa of 1024 is 1024 plus that code,
  /// exactly.
  PESTLE_DEVICE Cell decode(int tile) const {
    constexpr int pairs = 16 / bits;
    Cell cell;
    PESTLE_UNROLL for (int i = 0; i < 8; ++i) {
      const int index = (8 * tile + i) / pairs;
      cell.word[i] = piece[index / 4].word[index % 4];
      if constexpr (bits < 16) {
        constexpr Word both = 0x10001;
        const Word codes = cell.word[i] >> (i % pairs * bits) & both * ((1 << bits) - 1);
        cell.word[i] = subtract_halves(codes | both * 0x6400, both * (0x6400 + (1 << (bits - 1))));
      }
    }
    return cell;
  }
};

template <int bits>
PESTLE_DEVICE Word load_scales(Global<const Quad> block, int line) {
  return (block + bits / 4 * piece_quads).template as<const Word>()[line];
}

PESTLE_DEVICE float scale_of(Word scales, int tile) {
  return from_bits(tile == 0 ? scales << 16 : scales & 0xffff0000U);
}

/// A lane's part of one block.
template <int bits>
struct WeightBlock {
  StoredCells<bits> cells[Tile::steps][Tile::lines];
  Word scales[Tile::columns];

  PESTLE_DEVICE void load(const PackedWeights& weights, int panel, int group) {
    const Global<const Quad> block =
        weights.blocks + (Index{panel} * weights.groups + group) * block_quads<bits>;
    PESTLE_UNROLL for (int step = 0; step < Tile::steps; ++step) {
      PESTLE_UNROLL for (int i = 0; i < Tile::lines; ++i) cells[step][i].load(block, Tile::line(i),
                                                                              Tile::cell(step));
    }
    if constexpr (bits < 16) {
      PESTLE_UNROLL for (int j = 0; j < Tile::columns; ++j) scales[j] =
          load_scales<bits>(block, Tile::column(j));
    }
  }

  /// Continues the chains of both tiles. `inputs_at(step)` gives the inputs' fragment.
  template <class InputsAt>
  PESTLE_DEVICE void multiply(const InputsAt& inputs_at, Sums (&chains)[2]) const {
    Sums unscaled[2] = {};
    PESTLE_UNROLL for (int step = 0; step < Tile::steps; ++step) {
      const Fragment inputs = inputs_at(step);
      PESTLE_UNROLL for (int tile = 0; tile < 2; ++tile) {
        Fragment weights;
        PESTLE_UNROLL for (int i = 0; i < Tile::lines; ++i) weights.line[i] = cells[step][i].decode(tile);
        multiply_add(inputs, weights, bits == 16 ? chains[tile] : unscaled[tile]);
      }
    }
    if constexpr (bits < 16) {
      PESTLE_UNROLL for (int tile = 0; tile < 2; ++tile) {
        for_each_sum([&](int i, int j) {
          chains[tile].at[i][j] =
              fma(unscaled[tile].at[i][j], scale_of(scales[j], tile), chains[tile].at[i][j]);
        });
      }
    }
  }
};

/// A group across a wave: input `lane_index() + i * wave_size` is `at[i]`.
struct SpreadGroup {
  static constexpr int count = group_inputs / wave_size;
  float at[count];

  PESTLE_DEVICE static int input(int group, int i) {
    return group * group_inputs + i * wave_size + lane_index();
  }

  PESTLE_DEVICE void hadamard() {
    PESTLE_UNROLL for (float& value : at) value = hadamard_of_lanes(value, wave_size);
    if constexpr (count == 2) {
      const float sum = at[0] + at[count - 1];
      at[count - 1] = at[0] - at[count - 1];
      at[0] = sum;
    }
  }
};

/// A block takes a row: once to find its scale, and again to write it.
PESTLE_KERNEL(prepare_inputs, prepare_threads, PrepareArguments) {
  constexpr int waves = prepare_threads / wave_size;
  auto& results = shared_memory<WaveResults<float, waves>>();
  const Index row = block_x();
  const Routed routed = a.routed ? a.routed[row] : Routed{0, 0};
  const PackedWeights weights = of_expert(a.weights, routed.expert);
  const Global<const float> x = a.x[a.reads_tokens ? routed.token : row];

  float mean_product = 0;
  const auto read = [&](int group) {
    SpreadGroup values;
    PESTLE_UNROLL for (int i = 0; i < SpreadGroup::count; ++i) {
      const int input = SpreadGroup::input(group, i);
      values.at[i] = input < a.inputs ? x[input] : 0;
      if (weights.bits == 16) continue;
      mean_product = fma(values.at[i], weights.means[input], mean_product);
      values.at[i] *= weights.multipliers[input];
    }
    if (weights.bits < 16) values.hadamard();
    return values;
  };

  float peak = 0;
  for (int group = wave_index(); group < weights.groups; group += waves) {
    const SpreadGroup values = read(group);
    PESTLE_UNROLL for (const float value : values.at) peak = maximum(peak, magnitude(value));
  }
  peak = combine_team<prepare_threads>(peak, Maximum(), results);
  if (weights.bits < 16) mean_product = combine_team<prepare_threads>(mean_product, Sum(), results);
  // The peak lands between 2^14 and 2^15.
  const Word exponent = larger(to_bits(magnitude(peak)) >> 23, 15U) - 14;
  if (thread_index() == 0) {
    a.prepared.scales[row] = from_bits(exponent << 23);
    a.prepared.mean_products[row] = mean_product;
  }
  const auto halves = a.prepared.halves.as<HalfBits>() + row * weights.groups * group_inputs;
  for (int group = wave_index(); group < weights.groups; group += waves) {
    const SpreadGroup values = read(group);
    PESTLE_UNROLL for (int i = 0; i < SpreadGroup::count; ++i) halves[SpreadGroup::input(group, i)] =
        to_half(values.at[i] * from_bits((254 - exponent) << 23));
  }
}

/// One stored value, with its group's scale.
template <int bits>
PESTLE_DEVICE float read_weight(const PackedWeights& weights, int output, int input) {
  const int tile = output / tile_size % 2;
  const int line = output % tile_size;
  const Global<const Quad> block =
      weights.blocks +
      (Index{output / panel_lines} * weights.groups + input / group_inputs) * block_quads<bits>;
  constexpr int pairs = 16 / bits;
  const int pair = 8 * tile + input % 16 / 2;
  const int index = pair / pairs;
  const Word word =
      block[index / 4 * piece_quads + line * line_cells + input / 16 % line_cells].word[index % 4];
  const Word code = word >> (input % 2 * 16 + pair % pairs * bits) & ((1 << bits) - 1);
  if constexpr (bits == 16) {
    return from_half(code);
  } else {
    return (static_cast<float>(code) - (1 << (bits - 1))) * scale_of(load_scales<bits>(block, line), tile);
  }
}

/// A wave takes one group of one row, so a tied table needs no second copy.
PESTLE_KERNEL(embed, block_threads, EmbedArguments) {
  const PackedWeights& table = a.table;
  for_each_row<wave_size>(a.rows * table.groups, [&](Index task, int /*member*/) {
    const Index row = task / table.groups;
    const int group = static_cast<int>(task % table.groups);
    const int wanted =
        a.first_row < 0 ? static_cast<int>(a.indices[row]) : a.indices.given[row][0] - a.first_row;
    const bool is_held = wanted >= 0 && wanted < a.indices.table_rows;
    const int output = is_held ? wanted : 0;
    SpreadGroup values;
    PESTLE_UNROLL for (int i = 0; i < SpreadGroup::count; ++i) {
      const int input = SpreadGroup::input(group, i);
      values.at[i] = table.bits == 16  ? read_weight<16>(table, output, input)
                     : table.bits == 8 ? read_weight<8>(table, output, input)
                                       : read_weight<4>(table, output, input);
    }
    if (table.bits < 16) values.hadamard();
    const float factor = table.factors[output];
    PESTLE_UNROLL for (int i = 0; i < SpreadGroup::count; ++i) {
      const int input = SpreadGroup::input(group, i);
      if (input >= a.columns) continue;
      const float value = table.bits == 16
                              ? values.at[i] * factor
                              : values.at[i] * table.multipliers[input] + factor * table.means[input];
      a.out[row][input] = is_held ? value : 0;
    }
  });
}

}  // namespace pestle::gpu
