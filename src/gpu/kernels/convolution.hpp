// The causal convolution. A thread takes one column of some of a segment's tokens. The thread with the first
// of them is the only one to touch that column's state and journal, so it may overwrite what it has read.
#pragma once

#include "gpu/kernels/recurrent_arguments.hpp"
#include "gpu/kernels/teams.hpp"

namespace pestle::gpu {

class ConvolvedColumn {
 public:
  PESTLE_DEVICE ConvolvedColumn(const ConvolutionArguments& arguments, const Segment& segment)
      : a_(arguments),
        segment_(segment),
        column_(block_y() * block_threads + thread_index()),
        state_(a_.view.at(a_.view.state, segment.state, block_y())),
        journal_(a_.view.at(a_.view.journal, segment.journal, block_y())),
        state_end_(-segment.replayed) {}

  PESTLE_DEVICE void convolve(int first, int end) const {
    if (column_ >= a_.columns) return;
    float sums[convolved_together];
    PESTLE_UNROLL for (float& sum : sums) sum = a_.bias ? a_.bias[column_] : 0;
    PESTLE_ROLLED for (int tap = 0; tap < a_.taps; ++tap) {
      const float weight = a_.weights[tap][column_];
      PESTLE_UNROLL for (int i = 0; i < convolved_together; ++i) sums[i] =
          fma(weight, input(smaller(first + i, end - 1) - (a_.taps - 1) + tap), sums[i]);
    }
    PESTLE_UNROLL for (int i = 0; i < convolved_together; ++i) {
      if (first + i < end)
        a_.out[segment_.first_token + first + i][column_] = activate(a_.activation, sums[i]);
    }
  }

  /// The whole wave must call it.
  PESTLE_DEVICE void remember() {
    for (int token = next_store(0); token < segment_.tokens; token = next_store(token + 1)) {
      const Global<float> stored =
          a_.view.at(a_.view.state, a_.view.place_to_store(segment_, token), block_y());
      for (int i = 0; column_ < a_.columns && i < a_.taps - 1; ++i)
        own(stored, i) = input(token + 1 - (a_.taps - 1) + i);
      // The earlier state may have lain just there.
      state_ = stored;
      state_end_ = token + 1;
    }
    for (int token = first_journaled(segment_); column_ < a_.columns && token < segment_.tokens; ++token)
      own(journal_, journal_row(segment_, token)) = input(token);
  }

 private:
  PESTLE_DEVICE static float& own(Global<float> block, int row) {
    return block[row * block_threads + thread_index()];
  }

  PESTLE_DEVICE float input(int token) const {
    if (token >= 0) return a_.x[segment_.first_token + token][column_];
    if (token >= state_end_) return own(journal_, journal_row(segment_, token));
    return state_ ? own(state_, token - state_end_ + a_.taps - 1) : 0;
  }

  /// The first token from this one on after which the state is stored, or the end. The lanes search together.
  PESTLE_DEVICE int next_store(int from) const {
    if (from == segment_.tokens) return from;
    int found = segment_.tokens;
    PESTLE_UNROLL_4 for (int token = from + lane_index(); token < segment_.tokens; token += wave_size) {
      if (a_.view.place_to_store(segment_, token) >= 0) found = smaller(found, token);
    }
    return combine_lanes<wave_size>(found, [](int a, int b) { return smaller(a, b); });
  }

  const ConvolutionArguments& a_;
  const Segment& segment_;
  int column_;
  Global<float> state_;
  Global<float> journal_;
  int state_end_;  ///< The first token that is not in `state_`.
};

PESTLE_KERNEL(convolve, block_threads, ConvolutionArguments) {
  // Each segment starts a new block, and has a spare one, as in attention.
  const auto first_block = [&](int i) { return a.view.segments[i].first_token / a.span + i; };
  const int index = find_segment(a.segment_count, block_x(), first_block);
  const Segment segment = a.view.segments[index];
  const int first = (block_x() - first_block(index)) * a.span;
  const int end = smaller(first + a.span, segment.tokens);
  ConvolvedColumn column(a, segment);
  PESTLE_ROLLED for (int token = first; token < end; token += convolved_together) column.convolve(token, end);
  if (first == 0) column.remember();
}

}  // namespace pestle::gpu
