// Speech to text, one window after another. Each window takes a few sequences in turn, which share its
// encoding: a probe that tells the language and whether anything is said, and then attempts at its text.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "media/sound/spectrogram.hpp"
#include "pestle/speech.hpp"
#include "requests/decoder_batch.hpp"
#include "requests/speech/speech_prompt.hpp"

namespace pestle {

class Transcription final : public DecoderTask {
 public:
  using Listener = std::function<void(TranscriptUpdate)>;

  /// Reads the whole recording once, and throws if it or an option is at fault.
  Transcription(const LoadedModel& model, const Recording& recording, const TranscribeOptions& options,
                Listener listener);

 protected:
  std::optional<engine::Request> start(std::size_t part) override;
  bool accept(std::size_t part, const engine::Event& event) override;
  void tell_listener() override;

 private:
  struct Attempt {
    float mean_logprob() const { return static_cast<float>(logprob / static_cast<double>(scored)); }
    bool is_unsure() const;

    float temperature = 0;
    std::vector<TokenId> ids;  ///< Without the end token.
    double logprob = 0;
    std::int64_t scored = 0;
    float compression_ratio = 0;
    bool loops = false;
  };

  struct Window {
    std::shared_ptr<const engine::Source> source;
    std::int64_t frames = 0;  ///< Without its padding.
    std::optional<float> no_speech_probability;
    engine::Request request;  ///< Of the latest attempt.
    std::vector<Attempt> attempts;
  };

  void keep_time();
  bool keeps_time() const { return rules_.timestamps.has_value(); }
  bool open_window();
  engine::Request next_attempt();
  void read_probe(std::span<const float> logits);
  void add_token(const engine::Event& event);
  void end_attempt(bool was_cut);
  void write_segments(const Attempt& attempt);
  void move_on(std::int64_t frames);
  std::optional<std::int64_t> next_syllable(std::int64_t first_frame, float decibels) const;
  std::string text_of(std::span<const TokenId> ids) const;
  double seconds_at(std::int64_t frame) const;
  std::int64_t frames_in(double seconds) const;

  const LoadedModel& model_;
  const SpeechConfig& speech_;
  TranscribeOptions options_;
  SpeechPrompt prompt_;
  media::Spectrogram sound_;
  TokenRules rules_;
  engine::Sharing sharing_;
  Listener listener_;

  std::int64_t position_ = 0;  ///< The frame at which the window starts.
  std::optional<Window> window_;
  std::vector<float> restricted_;
  std::vector<Segment> new_segments_;
  std::optional<std::int64_t> told_position_;
};

}  // namespace pestle
