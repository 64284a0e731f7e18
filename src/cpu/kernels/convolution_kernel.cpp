#include <cstring>

#include "blas/simd/math.hpp"
#include "cpu/recurrent_kernels.hpp"

namespace pestle::cpu {
namespace {

using simd::lanes;
using simd::Vec;

/// A block's rows lie far apart, where the hardware does not follow them.
constexpr std::int64_t tokens_ahead = 4;

constexpr float no_input[ir::convolution_block] = {};

/// `count` is the number of columns, if that is less than the vectors hold.
template <int vectors>
[[gnu::always_inline]] inline void convolve_columns(const ConvolutionWork& work, const float* const* inputs,
                                                    std::int64_t first, std::int64_t count, float* out) {
  Vec sums[vectors] = {};
  if (work.bias != nullptr) {
    for (int i = 0; i < vectors; ++i) sums[i] = simd::load_first(work.bias + first + i * lanes, count);
  }
  for (std::int64_t tap = 0; tap < work.taps; ++tap) {
    for (int i = 0; i < vectors; ++i) {
      sums[i] = simd::fma(simd::load_first(work.weights[tap] + first + i * lanes, count),
                          simd::load_first(inputs[tap] + first + i * lanes, count), sums[i]);
    }
  }
  simd::activate(work.activation, sums);
  for (int i = 0; i < vectors; ++i) simd::store_first(out + first + i * lanes, sums[i], count);
}

void convolve_token(const ConvolutionWork& work, const float* const* inputs, float* out) {
  constexpr int vectors = 4;
  std::int64_t first = 0;
  for (; first + vectors * lanes <= work.columns; first += vectors * lanes)
    convolve_columns<vectors>(work, inputs, first, lanes, out);
  for (; first < work.columns; first += lanes)
    convolve_columns<1>(work, inputs, first, work.columns - first, out);
}

}  // namespace

template <Isa isa>
void convolve_block(const ConvolutionWork& work) {
  const StateBlock& state = work.state;
  const std::int64_t earlier = work.taps - 1;
  const std::size_t row_bytes = work.columns * sizeof(float);
  const SegmentRows journal{state.journal(), ir::convolution_block};
  const float* const start = state.start();
  const float* inputs[ir::max_taps];
  for (std::int64_t i = 0; i < earlier; ++i)
    inputs[i] = start != nullptr ? start + i * ir::convolution_block : no_input;
  for (std::int64_t token = -state.segment.replayed; token < state.segment.tokens; ++token) {
    for (std::int64_t at = 0; token >= 0 && token + tokens_ahead < state.segment.tokens && at < work.columns;
         at += 16) {
      __builtin_prefetch(work.x[token + tokens_ahead] + at);
      __builtin_prefetch(work.out[token + tokens_ahead] + at, 1);
    }
    inputs[earlier] = token < 0 ? journal[state.journal_row(token)] : work.x[token];
    if (token >= 0) convolve_token(work, inputs, work.out[token]);
    // The rows may be stored where they already lie, one further on.
    float* const stored = state.store_after(token);
    for (std::int64_t i = 0; i < earlier; ++i) {
      inputs[i] = inputs[i + 1];
      if (stored != nullptr)
        inputs[i] =
            static_cast<float*>(std::memmove(stored + i * ir::convolution_block, inputs[i], row_bytes));
    }
  }
  for (std::int64_t token = state.first_journaled(); token < state.segment.tokens; ++token)
    std::memcpy(journal[state.journal_row(token)], work.x[token], row_bytes);
}

template void convolve_block<simd::isa>(const ConvolutionWork&);

}  // namespace pestle::cpu
