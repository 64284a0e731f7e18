// Sums and maxima in a fixed order: accumulators in registers, then shuffles in the wave, then LDS.
#pragma once

#include "gpu/kernels/array_arguments.hpp"
#include "gpu/kernels/teams.hpp"

namespace pestle::gpu {

/// One block of the middle axis.
struct Run {
  Global<const float> first;
  Index count;
};

PESTLE_DEVICE Run run_of(const ReduceArguments& a, Index row) {
  const Index blocks = (a.length + a.block - 1) / a.block;
  const Index first = row % blocks * a.block;
  return {a.x[row / blocks] + first * a.inner, smaller(a.block, a.length - first)};
}

/// A thread has an accumulator for each number of a quad, and takes every `team`th quad.
template <int team, class Combine>
PESTLE_DEVICE void reduce_rows(const ReduceArguments& a, const Combine& combine) {
  auto& results = shared_memory<WaveResults<float, block_threads / wave_size>>();
  for_each_row<team>(a.rows, [&](Index row, int member) {
    const Run run = run_of(a, row);
    float own[4] = {Combine::nothing(), Combine::nothing(), Combine::nothing(), Combine::nothing()};
    Index quad = member;
    for (; a.is_aligned && 4 * (quad + 3 * team + 1) <= run.count; quad += 4 * team) {
      Quad loaded[4];
      PESTLE_UNROLL for (int i = 0; i < 4; ++i) loaded[i] = run.first.as<const Quad>()[quad + i * team];
      PESTLE_UNROLL for (int i = 0; i < 16; ++i) own[i % 4] =
          combine(own[i % 4], loaded[i / 4].number[i % 4]);
    }
    for (; 4 * quad < run.count; quad += team) {
      PESTLE_UNROLL for (int i = 0; i < 4; ++i) own[i] =
          combine(own[i], 4 * quad + i < run.count ? run.first[4 * quad + i] : Combine::nothing());
    }
    const float all =
        combine_team<team>(combine(combine(own[0], own[1]), combine(own[2], own[3])), combine, results);
    if (member == 0) a.out[row][0] = all;
  });
}

PESTLE_KERNEL(reduce_long_rows, block_threads, ReduceArguments) {
  a.takes_maximum ? reduce_rows<block_threads>(a, Maximum()) : reduce_rows<block_threads>(a, Sum());
}

PESTLE_KERNEL(reduce_short_rows, block_threads, ReduceArguments) {
  a.takes_maximum ? reduce_rows<wave_size>(a, Maximum()) : reduce_rows<wave_size>(a, Sum());
}

/// A thread takes a column, in the CPU's order.
PESTLE_KERNEL(reduce_columns, block_threads, ReduceArguments) {
  for_each_index(a.rows * a.inner, [&](Index index) {
    const Index column = index % a.inner;
    const Run run = run_of(a, index / a.inner);
    float all = run.first[column];
    PESTLE_UNROLL_4 for (Index i = 1; i < run.count; ++i) {
      const float next = run.first[i * a.inner + column];
      all = a.takes_maximum ? maximum(all, next) : all + next;
    }
    a.out[index / a.inner][column] = all;
  });
}

}  // namespace pestle::gpu
