// The loops of a fused region. Generated kernels and the interpreter both use them, and so get the same bits.
#pragma once

#include "gpu/kernels/boundaries.hpp"
#include "gpu/kernels/region_arguments.hpp"
#include "gpu/kernels/teams.hpp"

namespace pestle::gpu {

template <int head_sum_count>
struct SweepShared {
  WaveResults<float, block_threads / wave_size> results;
  Shared<float, head_sum_count> head_sums;
};

/// `value_at(column)` over a row.
template <int team, int together = region_values_together, class Combine, class ValueAt, class Results>
PESTLE_DEVICE float reduce_row(Index columns, int member, const Combine& combine, Results& results,
                               const ValueAt& value_at) {
  float own = Combine::nothing();
  Index first = member;
  for (; first + (together - 1) * team < columns; first += together * team) {
    PESTLE_UNROLL for (int i = 0; i < together; ++i) own = combine(own, value_at(first + i * team));
  }
  if constexpr (together > 1) {
    PESTLE_ROLLED for (; first < columns; first += team) own = combine(own, value_at(first));
  }
  return combine_team<team>(own, combine, results);
}

/// For a whole block. A wave takes a head, and `keep(head, sum)` puts its sum where all can read it.
template <class ValueAt, class Keep>
PESTLE_DEVICE void sum_heads(Index columns, int head_size, const ValueAt& value_at, const Keep& keep) {
  // The row before may still be reading its sums.
  barrier();
  for (int head = wave_index(); head < columns / head_size; head += block_threads / wave_size) {
    float own = Sum::nothing();
    for (int i = lane_index(); i < head_size; i += wave_size) own += value_at(Index{head} * head_size + i);
    own = combine_lanes<wave_size>(own, Sum());
    if (lane_index() == 0) keep(head, own);
  }
  barrier();
}

/// Each thread computes a few values before it stores any, so that their loads overlap. `place_of(index)` is
/// where `value_at(index)` goes.
template <int together, class ValueAt, class PlaceOf>
PESTLE_DEVICE void store_values(Index first, Index count, int apart, Index step, const ValueAt& value_at,
                                const PlaceOf& place_of) {
  for (; first < count; first += step) {
    float values[together];
    PESTLE_UNROLL for (int i = 0; i < together; ++i) values[i] =
        value_at(smaller(first + i * apart, count - 1));
    PESTLE_UNROLL for (int i = 0; i < together; ++i) {
      if (first + i * apart < count) place_of(first + i * apart) = values[i];
    }
  }
}

template <int team, int together = region_values_together, class ValueAt>
PESTLE_DEVICE void store_row(Global<float> out, Index columns, int member, const ValueAt& value_at) {
  store_values<together>(member, columns, team, together * team, value_at,
                         [&](Index column) -> float& { return out[column]; });
}

/// For a region with no sums: `value_at(row, column)` everywhere, over the whole grid.
template <int together = region_values_together, class ValueAt>
PESTLE_DEVICE void store_everywhere(const Rows<float>& out, Index rows, Index columns,
                                    const ValueAt& value_at) {
  constexpr int each = together * block_threads;
  store_values<together>(
      Index{block_x()} * each + thread_index(), rows * columns, block_threads,
      Index{blocks_x(block_threads)} * each,
      [&](Index index) { return value_at(index / columns, index % columns); },
      [&](Index index) -> float& { return out[index / columns][index % columns]; });
}

}  // namespace pestle::gpu
