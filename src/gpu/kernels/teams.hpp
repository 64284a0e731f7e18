// Threads that combine their values, always in the same order: by shuffles in a wave, then through LDS.
#pragma once

#include "gpu/kernels/numbers.hpp"

namespace pestle::gpu {

struct Sum {
  template <class T>
  PESTLE_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
  PESTLE_DEVICE static float nothing() { return -0.0F; }
};

struct Maximum {
  PESTLE_DEVICE float operator()(float a, float b) const { return maximum(a, b); }
  PESTLE_DEVICE static float nothing() { return -infinity(); }
};

/// Over each run of `lanes` neighbours, which all get the result.
template <int lanes, class T, class Combine>
PESTLE_DEVICE T combine_lanes(T value, const Combine& combine) {
  PESTLE_UNROLL for (int mask = 1; mask < lanes; mask *= 2) value = combine(value, exchange(value, mask));
  return value;
}

template <class T, int waves>
using WaveResults = Shared<T, waves>;

/// Over a team, which is one wave or the whole block. All of it gets the result.
template <int team, class T, class Combine, int waves>
PESTLE_DEVICE T combine_team(T value, const Combine& combine, WaveResults<T, waves>& results) {
  value = combine_lanes<wave_size>(value, combine);
  if constexpr (team > wave_size) {
    if (lane_index() == 0) results[wave_index()] = value;
    barrier();
    value = results[0];
    PESTLE_UNROLL for (int wave = 1; wave < team / wave_size; ++wave) value = combine(value, results[wave]);
    barrier();
  }
  return value;
}

/// Calls `action(row, member)` on each thread of the team that takes that row.
template <int team, class Action>
PESTLE_DEVICE void for_each_row(Index rows, const Action& action) {
  constexpr int teams = block_threads / team;
  const Index step = Index{blocks_x(block_threads)} * teams;
  const int own = teams == 1 ? 0 : wave_index();
  for (Index row = Index{block_x()} * teams + own; row < rows; row += step)
    action(row, teams == 1 ? thread_index() : lane_index());
}

/// The stages of a Hadamard transform among runs of `length` lanes, unnormalised.
PESTLE_DEVICE float hadamard_of_lanes(float value, int length) {
  for (int mask = 1; mask < length; mask *= 2) {
    const float other = exchange(value, mask);
    value = (lane_index() & mask) != 0 ? other - value : value + other;
  }
  return value;
}

}  // namespace pestle::gpu
