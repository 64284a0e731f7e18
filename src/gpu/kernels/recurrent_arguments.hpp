// Where recurrent layers keep their states and journals, and the arguments of the kernels that use them.
#pragma once

#include "gpu/kernels/segments.hpp"

namespace pestle::gpu {

inline constexpr int journal_rows = 16;

/// As `device::Blocks`.
struct StateBlocks {
  int first;
  int bytes;
  int per_frame;
};

/// As `device::LayerState`. Tokens count from a segment's first, so those that are replayed are negative.
struct StateView {
  Global<Byte> first_frame;
  Global<const int> page_table;
  Global<const Segment> segments;
  Index frame_bytes;
  StateBlocks state;
  StateBlocks journal;

#ifdef PESTLE_DEVICE
  /// Null for a place of -1.
  PESTLE_DEVICE Global<float> at(const StateBlocks& blocks, int place, int block) const {
    if (place < 0) return {};
    const int index = blocks.first + block;
    const Index frame = page_table[place + index / blocks.per_frame];
    return (first_frame + (frame * frame_bytes + Index{index % blocks.per_frame} * blocks.bytes)).as<float>();
  }
  PESTLE_DEVICE int place_to_store(const Segment& segment, int token) const {
    return token < 0 || segment.stores < 0 ? -1 : page_table[segment.stores + token];
  }
#endif
};

#ifdef PESTLE_DEVICE
PESTLE_DEVICE int journal_row(const Segment& segment, int token) {
  return static_cast<Word>(segment.first_position + token) % journal_rows;
}

PESTLE_DEVICE int first_journaled(const Segment& segment) {
  if (segment.journal < 0) return segment.tokens;
  return segment.tokens > journal_rows ? segment.tokens - journal_rows : 0;
}
#endif

/// How many tokens' sums a thread holds.
inline constexpr int convolved_together = 8;

/// A block of the state is the last `taps - 1` inputs of `block_threads` columns, the oldest first.
struct ConvolutionArguments {
  Rows<const float> x;
  Rows<const float> weights;
  Global<const float> bias;  ///< May be null.
  Rows<float> out;
  StateView view;
  int segment_count;
  int columns;
  int taps;
  int span;  ///< A block's tokens. At least `taps - 1`, so that only a segment's first block needs the state.
  int activation;
};

/// A block's share of the columns of a head's state.
inline constexpr int strip_columns = 16;
inline constexpr float least_cell = 0x1p-100F;

/// A head's state is [value columns][key_size]. A row of its journal is a key, a value, a decay and a rate.
struct RecurrenceArguments {
  Rows<const float> queries;
  Rows<const float> keys;
  Rows<const float> values;
  Rows<const float> decays;
  Rows<const float> rates;
  Rows<float> out;
  StateView view;
  int key_size;
  int value_size;
  int sharing;  ///< How many heads have the same queries and keys.
  bool corrects;
};

}  // namespace pestle::gpu
