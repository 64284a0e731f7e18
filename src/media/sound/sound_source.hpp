// A recording as a stream of samples in one channel.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "pestle/speech.hpp"

namespace pestle::media {

inline constexpr int max_sound_hours = 10;
inline constexpr int min_sound_rate = 1000;
inline constexpr int max_sound_rate = 768'000;

class SoundSource {
 public:
  virtual ~SoundSource() = default;

  virtual int rate() const = 0;
  /// Returns how many samples it wrote, which is 0 only at the end. All are finite.
  virtual std::size_t read(std::span<float> samples) = 0;
  virtual void rewind() = 0;
};

/// Channels are averaged. It throws here if the header shows a fault or passes a limit, and otherwise `read`
/// does. The observer is used only during this call.
std::unique_ptr<SoundSource> open_sound(const Recording& recording, const Observer& observer);

/// The same sound at another rate.
std::unique_ptr<SoundSource> resample(std::unique_ptr<SoundSource> source, int rate);

}  // namespace pestle::media
