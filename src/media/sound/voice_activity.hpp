// Where a recording may have speech. Whisper invents words for silence and for noise, and often trusts them.
//
// Speech comes in syllables: in some band, the level rises and falls again within a second or two. Silence,
// hiss, hum and tones never do that, even where they start, stop or fade.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

namespace pestle::media {

class VoiceActivity {
 public:
  /// `bin_hertz` is the distance between a spectrum's frequencies.
  VoiceActivity(double bin_hertz, double frames_a_second);

  /// Takes the power spectrum of each frame in turn.
  void add(std::span<const float> power);
  /// After the last.
  void finish();

  /// The first of those frames at which a sound stands out by so much from what is before and after it.
  std::optional<std::int64_t> find_syllable(std::int64_t first_frame, std::int64_t end_frame,
                                            float decibels) const;

 private:
  static constexpr std::array band_edges{120.0, 400.0, 720.0, 1080.0, 1520.0, 2100.0, 2900.0, 3900.0};
  using Levels = std::array<double, band_edges.size() - 1>;

  void end_block();
  void judge_next_block();

  double bin_hertz_;
  std::int64_t block_frames_;
  Levels sums_{};
  std::int64_t summed_frames_ = 0;
  std::deque<Levels> recent_;  ///< The latest blocks' mean powers.
  std::int64_t blocks_ = 0;
  std::vector<float> prominences_;  ///< One for each block of a tenth of a second.
};

}  // namespace pestle::media
