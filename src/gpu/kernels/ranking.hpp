// A value and its index as one integer, so that the largest is the first of the largest values.
#pragma once

#include "gpu/kernels/teams.hpp"

namespace pestle::gpu {

/// In the order of the floats, with both zeros alike and every NaN on top.
PESTLE_DEVICE Word key_of(float value) {
  const Word bits = to_bits(value == 0                                ? 0
                            : to_bits(magnitude(value)) > 0x7f800000U ? not_a_number()
                                                                      : value);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

PESTLE_DEVICE float value_of_key(Word key) { return from_bits(key >> 31 != 0 ? key & 0x7fffffffU : ~key); }

using Rank = LongWord;

PESTLE_DEVICE Rank rank_of(float value, int index) {
  return Rank{key_of(value)} << 32 | ~static_cast<Word>(index);
}
PESTLE_DEVICE float value_of(Rank rank) { return value_of_key(static_cast<Word>(rank >> 32)); }
PESTLE_DEVICE int index_of(Rank rank) { return static_cast<int>(~static_cast<Word>(rank)); }

struct HigherRank {
  PESTLE_DEVICE Rank operator()(Rank a, Rank b) const { return larger(a, b); }
};

}  // namespace pestle::gpu
