// All that a kernel knows of its GPU. Each of nvidia.hpp, amd.hpp and the emulator provides the same
// primitives:
//
//   thread_index, block_x, block_y, block_z, blocks_x   where a thread is
//   barrier, wave_barrier                               waits for the block, or the wave, and sees its writes
//   shuffle                                             reads another lane; the whole wave must call it
//   shared_memory<Layout>                               the block's LDS
//   fma, square_root, quick_exp2                        the last is within 2 units in the last place
//   to_half, from_half, subtract_halves                 16-bit floats
//   matrix_unit, and its instruction
#pragma once

#include "gpu/kernels/memory.hpp"

#ifndef PESTLE_UNROLL
#define PESTLE_UNROLL _Pragma("unroll")
#define PESTLE_UNROLL_4 _Pragma("unroll 4")
#define PESTLE_ROLLED _Pragma("unroll 1")
#endif

namespace pestle::gpu {

inline constexpr int wave_size = geometries[static_cast<int>(matrix_unit)].wave_size;

PESTLE_DEVICE int lane_index() { return static_cast<Word>(thread_index()) % wave_size; }
PESTLE_DEVICE int wave_index() { return static_cast<Word>(thread_index()) / wave_size; }

/// An array in LDS.
template <class T, int count>
struct Shared {
  T items[count];

  PESTLE_DEVICE T& operator[](int index) { return items[checked(index, count)]; }
};

template <class To, class From>
PESTLE_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both{from};
  return both.to;
}

/// Compilers leave a quad that is only ever copied whole on the stack.
PESTLE_DEVICE Quad in_registers(const Quad& quad) {
  return {{quad.word[0], quad.word[1], quad.word[2], quad.word[3]}};
}

template <class T>
PESTLE_DEVICE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
PESTLE_DEVICE T larger(T a, T b) {
  return a < b ? b : a;
}

/// The value of the lane whose number differs from this one's by the bits of `mask`.
template <class T>
PESTLE_DEVICE T exchange(T value, int mask) {
  struct Words {
    Word word[sizeof(T) / sizeof(Word)];
  };
  auto words = same_bits<Words>(value);
  PESTLE_UNROLL for (Word& word : words.word) word = shuffle(word, lane_index() ^ mask);
  return same_bits<T>(words);
}

/// Calls `action(index)` for every index below `count`, however few blocks the grid has.
template <class Action>
PESTLE_DEVICE void for_each_index(Index count, const Action& action) {
  const Index step = Index{blocks_x(block_threads)} * block_threads;
  for (Index index = Index{block_x()} * block_threads + thread_index(); index < count; index += step)
    action(index);
}

}  // namespace pestle::gpu
