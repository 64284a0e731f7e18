// The short-time Fourier transform of a stream, as torch.stft gives it with a Hann window and centred frames.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "media/sound/sound_source.hpp"

namespace pestle::media {

class PowerSpectra {
 public:
  /// A sound of under `least_samples`, which must be more than `fft_size`, is padded with silence.
  PowerSpectra(SoundSource& sound, int fft_size, int hop, std::int64_t least_samples);
  ~PowerSpectra();

  /// The power at each of the next frame's `fft_size / 2 + 1` frequencies, valid until the next call; empty
  /// at the end. There is a frame for each whole hop.
  std::span<const float> next();
  /// How many samples have come from the sound itself.
  std::int64_t samples_read() const { return samples_read_; }

 private:
  class Transform;

  void read_more();

  SoundSource& sound_;
  std::int64_t hop_;
  std::int64_t least_samples_;
  std::vector<float> taper_;
  std::unique_ptr<Transform> transform_;
  /// A stretch of the sound, which is mirrored for half a frame at each end.
  std::vector<float> samples_;
  std::int64_t frame_start_ = 0;  ///< In `samples_`.
  std::int64_t frames_ = 0;
  std::int64_t samples_read_ = 0;
  std::int64_t length_ = 0;  ///< So far, with the padding.
  bool has_ended_ = false;
};

}  // namespace pestle::media
