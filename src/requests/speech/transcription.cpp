#include "requests/speech/transcription.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "engine/distribution.hpp"
#include "engine/source.hpp"
#include "engine/token_rules.hpp"
#include "requests/private_salt.hpp"
#include "requests/speech/transcript_formats.hpp"
#include "requests/speech/window_text.hpp"

namespace pestle {
namespace {

// The thresholds and temperatures of Whisper's paper.
constexpr float least_mean_logprob = -1;
constexpr float most_compression = 2.4F;
constexpr float likely_no_speech = 0.6F;
constexpr int fallback_steps = 5;

/// Text that repeats at a pace that someone could speak at, such as a chorus, is no loop.
constexpr double most_tokens_a_second = 8;
/// Steady noise stands out from itself by less than the first, and all but the faintest speech by the second.
constexpr float faint_decibels = 6;
constexpr float clear_decibels = 12;
/// How far a timestamp may be from its words.
constexpr double timing_slack_seconds = 1;
/// The model takes speech to start with the window, and after a longer pause it repeats and mistimes words.
constexpr double longest_opening_pause = 5;
/// What is kept before the first syllable that is found, since a word may start softly.
constexpr double lead_in_seconds = 0.5;
/// What it makes up for a noise is a word or two, such as "you", which it doubts only a little.
constexpr std::size_t most_made_up_tokens = 6;
constexpr float least_brief_logprob = -0.7F;

const SpeechConfig& speech_of(const LoadedModel& model, const TranscribeOptions& options) {
  if (!model.speech) {
    reject_argument(
        "this model reads text, and cannot transcribe; use a Whisper model, such as openai/whisper-small");
  }
  engine::Sampling{.temperature = options.temperature}.validate();
  return *model.speech;
}

Observer observer_for(const LoadedModel& model, const TranscribeOptions& options) {
  return {.on_warning = model.tokenizer.observer.on_warning, .cancel = options.cancel};
}

double logprob_of(TokenId token, std::span<const float> logits) {
  const std::optional<TokenId> best = engine::find_largest(logits);
  if (!best) fail("the model's logits are not numbers");
  return logits[token] - engine::log_sum_exp(logits, logits[*best]);
}

}  // namespace

bool Transcription::Attempt::is_unsure() const { return mean_logprob() < least_mean_logprob; }

Transcription::Transcription(const LoadedModel& model, const Recording& recording,
                             const TranscribeOptions& options, Listener listener)
    : DecoderTask(1, options.cancel),
      model_(model),
      speech_(speech_of(model, options)),
      options_(options),
      prompt_(model, options),
      sound_(recording, {speech_.rate, speech_.fft_size, speech_.hop, speech_.bins, speech_.window_frames},
             observer_for(model, options)),
      rules_(speech_.rules),
      sharing_{.salt = private_salt()},
      listener_(std::move(listener)) {
  // Only timestamps can tell where the next window should start.
  if (options.timestamps || sound_.frames() > speech_.window_frames) keep_time();
  if (model.engine->room_after(prompt_.ids(keeps_time())) == 0)
    reject_argument("a context of {} tokens leaves no room for a transcript", model.info.context);
}

void Transcription::keep_time() {
  if (speech_.no_timestamps + 1 >= model_.info.vocabulary)
    reject_argument("this model has no timestamps, which subtitles and long recordings need");
  rules_.timestamps = {.first = speech_.no_timestamps + 1,
                       .end_of_text = speech_.end,
                       .latest_at_start = speech_.latest_first_timestamp.value_or(model_.info.vocabulary)};
}

std::optional<engine::Request> Transcription::start(std::size_t /*part*/) {
  if (window_) return next_attempt();
  if (!open_window()) return std::nullopt;
  return engine::Request{.prompt = {speech_.start},
                         .max_tokens = 1,
                         .all_logits = true,
                         .sharing = sharing_,
                         .source = window_->source};
}

/// Returns false at the recording's end.
bool Transcription::open_window() {
  const auto syllable = sound_.activity().find_syllable(position_, sound_.frames(), faint_decibels);
  if (!syllable) {
    position_ = sound_.frames();
    return false;
  }
  if (*syllable - position_ >
      std::min<std::int64_t>(frames_in(longest_opening_pause), speech_.window_frames / 2))
    position_ = std::max(*syllable - frames_in(lead_in_seconds), position_);
  window_ = Window{.source = engine::Source::of_spectrogram(sound_.window(position_), speech_.bins),
                   .frames = std::min<std::int64_t>(speech_.window_frames, sound_.frames() - position_)};
  return true;
}

engine::Request Transcription::next_attempt() {
  const std::size_t number = window_->attempts.size();
  const float temperature = options_.temperature + static_cast<float>(number) / fallback_steps;
  window_->attempts.push_back({.temperature = temperature});
  engine::Request& request = window_->request;
  request = {.prompt = prompt_.ids(keeps_time()),
             .sampling = {.temperature = temperature,
                          .seed = options_.seed,
                          .choice = static_cast<std::uint64_t>(position_) * (fallback_steps + 1) + number,
                          .rules = &rules_},
             .end_ids = {speech_.end},
             .all_logits = true,
             .sharing = sharing_,
             .source = window_->source};
  request.max_tokens = model_.engine->room_after(request.prompt);
  request.sampling.prompt_tokens = std::ssize(request.prompt);
  return request;
}

bool Transcription::accept(std::size_t /*part*/, const engine::Event& event) {
  if (!event.token) fail("the model's logits are not numbers");
  if (!window_->no_speech_probability) {
    read_probe(event.logits);
  } else {
    add_token(event);
    if (!event.ending) return false;
    end_attempt(event.ending == engine::Ending::length);
  }
  ++unfinished_;  // `start` decides whether anything follows.
  return true;
}

void Transcription::read_probe(std::span<const float> logits) {
  const auto no_speech = static_cast<float>(math::exp(logprob_of(speech_.no_timestamps - 1, logits)));
  if (no_speech > likely_no_speech && !next_syllable(position_, clear_decibels))
    return move_on(window_->frames);
  window_->no_speech_probability = no_speech;
  prompt_.detect_language(logits);
}

/// Its probability is among the tokens that the rules allow, as in the reference.
void Transcription::add_token(const engine::Event& event) {
  Attempt& attempt = window_->attempts.back();
  std::vector<TokenId>& history = window_->request.prompt;
  restricted_.assign(event.logits.begin(), event.logits.end());
  engine::restrict_tokens(restricted_, history, window_->request.sampling);
  if (!std::isfinite(restricted_[*event.token])) fail("the model's settings suppress every token");
  attempt.logprob += logprob_of(*event.token, restricted_);
  ++attempt.scored;
  history.push_back(*event.token);
  if (*event.token != speech_.end) attempt.ids.push_back(*event.token);
}

void Transcription::end_attempt(bool was_cut) {
  Attempt& attempt = window_->attempts.back();
  attempt.compression_ratio = compression_ratio(text_of(attempt.ids));
  const bool is_rushed =
      static_cast<double>(attempt.ids.size()) > most_tokens_a_second * seconds_at(window_->frames);
  attempt.loops = attempt.compression_ratio > most_compression && (was_cut || is_rushed);
  const bool is_brief_guess =
      attempt.ids.size() <= most_made_up_tokens && attempt.mean_logprob() < least_brief_logprob;
  if (*window_->no_speech_probability > likely_no_speech &&
      (attempt.is_unsure() || attempt.loops || is_brief_guess))
    return move_on(window_->frames);

  if (options_.fallback && was_cut && !keeps_time() && !attempt.loops && !attempt.is_unsure()) {
    // More is said than the context holds, as in a script that takes many tokens. Then it takes two windows.
    keep_time();
    return window_->attempts.clear();
  }
  const bool can_go_higher = attempt.temperature < 1 - 0.5F / fallback_steps;
  if (options_.fallback && can_go_higher && (attempt.loops || attempt.is_unsure())) return;
  write_segments(*std::ranges::max_element(window_->attempts, {}, [](const Attempt& each) {
    return std::tuple(!each.loops, each.mean_logprob());
  }));
}

void Transcription::write_segments(const Attempt& attempt) {
  const WindowText text = split_at_timestamps(attempt.ids, speech_.no_timestamps + 1, window_->frames);
  const std::int64_t slack = frames_in(timing_slack_seconds);
  for (const WindowText::Phrase& phrase : text.phrases) {
    std::int64_t start = position_ + phrase.start;
    const auto syllable = next_syllable(std::max(start - slack, position_), faint_decibels);
    // What comes after the last sound is made up.
    if (start >= sound_.frames() || !syllable) break;
    // The model may count a pause as part of the next phrase, whose subtitle would then come early.
    if (*syllable > start + 2 * slack && *syllable < position_ + phrase.end)
      start = *syllable - frames_in(lead_in_seconds);
    std::string words = text_of(phrase.ids);
    if (trimmed(words).empty()) continue;
    new_segments_.push_back(
        {.start = seconds_at(start),
         .end = std::clamp(seconds_at(position_ + phrase.end), seconds_at(start), sound_.seconds()),
         .text = std::move(words),
         .ids = {phrase.ids.begin(), phrase.ids.end()},
         .window_start = seconds_at(position_),
         .temperature = attempt.temperature,
         .mean_logprob = attempt.mean_logprob(),
         .compression_ratio = attempt.compression_ratio,
         .no_speech_probability = *window_->no_speech_probability});
  }
  move_on(text.covered);
}

void Transcription::move_on(std::int64_t frames) {
  position_ += frames;
  window_.reset();
}

/// Within the window.
std::optional<std::int64_t> Transcription::next_syllable(std::int64_t first_frame, float decibels) const {
  return sound_.activity().find_syllable(first_frame, position_ + speech_.window_frames, decibels);
}

std::string Transcription::text_of(std::span<const TokenId> ids) const {
  std::vector<TokenId> words;
  std::ranges::copy_if(ids, std::back_inserter(words), [&](TokenId id) { return id < speech_.end; });
  return model_.tokenizer.pipeline.decode(words, false);
}

double Transcription::seconds_at(std::int64_t frame) const {
  return static_cast<double>(frame * speech_.hop) / speech_.rate;
}

std::int64_t Transcription::frames_in(double seconds) const {
  return std::llround(seconds * speech_.rate / speech_.hop);
}

void Transcription::tell_listener() {
  if (!listener_ || (told_position_ == position_ && !ended())) return;
  told_position_ = position_;
  const bool is_whole = position_ >= sound_.frames();
  listener_({.part = {.segments = std::exchange(new_segments_, {}),
                      .language = prompt_.language(),
                      .seconds = sound_.seconds(),
                      .done_seconds = is_whole ? sound_.seconds() : seconds_at(position_),
                      .is_cancelled = is_abandoned_ && !failure_},
             .is_last = ended(),
             .error = failure_ ? std::optional(error_from(failure_)) : std::nullopt});
}

}  // namespace pestle
