// The sequences of a step.
#pragma once

#include "gpu/kernels/memory.hpp"

namespace pestle::gpu {

inline constexpr int page_keys = 64;

/// As `device::Segment`.
struct Segment {
  int first_token;
  int tokens;
  int first_position;
  int first_page;
  int state;
  int journal;
  int replayed;
  int stores;
  int source_tokens;
};

#ifdef PESTLE_DEVICE
/// The last segment for which `start_of(index)` is at most `place`.
template <class StartOf>
PESTLE_DEVICE int find_segment(int count, int place, const StartOf& start_of) {
  int low = 0;
  while (count - low > 1) {
    const int middle = (low + count) / 2;
    (start_of(middle) <= place ? low : count) = middle;
  }
  return low;
}
#endif

}  // namespace pestle::gpu
