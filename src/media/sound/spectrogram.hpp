// The log-mel spectrogram of a recording of any length, as transformers' WhisperFeatureExtractor gives it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "media/sound/power_spectra.hpp"
#include "media/sound/sound_source.hpp"
#include "media/sound/voice_activity.hpp"

namespace pestle::media {

struct SpectrogramSettings {
  int rate = 16000;
  int fft_size = 400;  ///< Even.
  int hop = 160;       ///< At most `fft_size`.
  int bins = 80;
  int window_frames = 3000;  ///< How many the model reads at once. They span more than `fft_size`.
};

/// Every value is scaled by the whole recording's loudest. So the recording is read twice, and only one
/// window of it is ever in memory.
class Spectrogram {
 public:
  /// Makes the first pass, and so finds any fault in the sound. The observer is used only during this call.
  Spectrogram(const Recording& recording, const SpectrogramSettings& settings, const Observer& observer);

  double seconds() const { return static_cast<double>(samples_) / settings_.rate; }
  /// Of the sound itself. If they do not fill one window, frames of silence follow them until they do.
  std::int64_t frames() const { return samples_ / settings_.hop; }
  const VoiceActivity& activity() const { return activity_; }

  /// `window_frames` frames of `bins` values, with zeros after the last. `first_frame` must never go back.
  std::vector<float> window(std::int64_t first_frame);

 private:
  /// A triangle over the frequencies.
  struct Filter {
    float apply(std::span<const float> power) const;

    std::size_t first = 0;
    std::vector<float> weights;
  };

  static std::vector<Filter> make_filters(const SpectrogramSettings& settings);
  PowerSpectra& start_pass();

  SpectrogramSettings settings_;
  std::vector<Filter> filters_;
  std::unique_ptr<SoundSource> sound_;
  std::optional<PowerSpectra> spectra_;
  VoiceActivity activity_;
  std::int64_t samples_ = 0;
  float least_value_ = 0;
  std::int64_t next_frame_ = 0;
  std::vector<float> latest_;  ///< The frames just before that one.
};

}  // namespace pestle::media
