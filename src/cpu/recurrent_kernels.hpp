// The recurrent operations, on one block of one segment. kernels/ defines them for each instruction set.
#pragma once

#include <cstdint>

#include "base/isa.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// The rows that a segment has of an operand, from one column on.
struct SegmentRows {
  [[gnu::always_inline]] float* operator[](std::int64_t token) const { return first + token * stride; }

  float* first;
  std::int64_t stride;
};

/// Where one block of a segment's state is. Each address is null if there is no such memory.
struct StateBlock {
  [[gnu::always_inline]] float* at(const device::Blocks& blocks, std::int32_t place) const {
    if (place < 0) return nullptr;
    const std::int64_t index = blocks.first + block;
    return reinterpret_cast<float*>(cache + table[place + index / blocks.per_frame] * layer.frame_bytes +
                                    index % blocks.per_frame * blocks.bytes);
  }
  [[gnu::always_inline]] const float* start() const { return at(layer.state, segment.state); }
  [[gnu::always_inline]] float* journal() const { return at(layer.journal, segment.journal); }

  // Tokens count from the segment's first, so those that are replayed are negative.

  [[gnu::always_inline]] float* store_after(std::int64_t token) const {
    return token < 0 || segment.stores < 0 ? nullptr : at(layer.state, table[segment.stores + token]);
  }
  [[gnu::always_inline]] std::int64_t journal_row(std::int64_t token) const {
    return (segment.first_position + token) % device::journal_tokens;
  }
  [[gnu::always_inline]] std::int64_t first_journaled() const {
    if (segment.journal < 0) return segment.tokens;
    return segment.tokens > device::journal_tokens ? segment.tokens - device::journal_tokens : 0;
  }

  const device::LayerState& layer;
  const device::Segment& segment;
  const std::int32_t* table;
  std::byte* cache;
  std::int64_t block;
};

/// The state is the inputs of the last `taps - 1` tokens, the oldest first.
struct ConvolutionWork {
  StateBlock state;
  SegmentRows x;
  SegmentRows weights;  ///< A row for each tap.
  const float* bias;    ///< May be null.
  SegmentRows out;
  std::int64_t columns;
  std::int64_t taps;
  Activation activation;
};

/// One head. Its state is in panels, `[value_size / 16][key_size][16]`.
struct RecurrenceWork {
  StateBlock state;
  SegmentRows queries;
  SegmentRows keys;
  SegmentRows values;
  SegmentRows decays;
  SegmentRows rates;
  SegmentRows out;
  std::int64_t key_size;
  std::int64_t value_size;
  bool corrects;
};

/// The most columns of a head's state that are worked on at once.
inline constexpr std::int64_t widest_state_strip = 64;

template <Isa isa>
void convolve_block(const ConvolutionWork& work);

/// `scratch` holds a strip of the state.
template <Isa isa>
void recur_head(const RecurrenceWork& work, float* scratch);

}  // namespace pestle::cpu
