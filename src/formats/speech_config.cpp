#include "formats/speech_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "formats/config.hpp"
#include "formats/spoken_languages.hpp"

namespace pestle {
namespace {

/// The English-only models have one token fewer.
constexpr std::int64_t least_multilingual_vocabulary = 51865;

void read_spectrogram(const Config& model, const Config& extractor, SpeechConfig& speech) {
  const auto within = [&](std::string_view key, std::int64_t usual, std::int64_t least, std::int64_t most) {
    const std::int64_t value = extractor.size(key, usual);
    if (value < least || value > most)
      extractor.reject(key, fmt::format("must be from {} to {}", least, most));
    return static_cast<int>(value);
  };
  if (extractor.has("feature_extractor_type") &&
      !extractor.says("feature_extractor_type", "WhisperFeatureExtractor"))
    extractor.reject("feature_extractor_type", "is not supported unless it is WhisperFeatureExtractor");
  for (const char* key : {"dither", "padding_value"}) {
    if (extractor.get(key, 0.0) != 0) extractor.reject(key, "is not supported unless it is 0");
  }
  speech.rate = within("sampling_rate", 16000, 8000, 48000);
  speech.fft_size = within("n_fft", 400, 16, 4096);
  if (speech.fft_size % 2 != 0) extractor.reject("n_fft", "must be even");
  speech.hop = within("hop_length", 160, 16, speech.fft_size);
  speech.bins = static_cast<int>(model.size("num_mel_bins", 80));
  if (extractor.size("feature_size", speech.bins) != speech.bins)
    extractor.reject("feature_size", fmt::format("must be the model's num_mel_bins, {}", speech.bins));
  const std::int64_t frames = frames_a_timestamp * model.size("max_source_positions", 1500);
  if (frames * speech.hop <= speech.fft_size || frames > (1 << 20))
    model.reject("max_source_positions", "gives no usable window");
  if (extractor.has("chunk_length") && extractor.size("chunk_length") * speech.rate / speech.hop != frames)
    extractor.reject("chunk_length", fmt::format("must give the {} frames that the model reads", frames));
  speech.window_frames = static_cast<int>(frames);
}

class SpeechTokens {
 public:
  SpeechTokens(const Config& settings, const FindToken& find_token)
      : settings_(settings), find_token_(find_token), vocabulary_(settings.size("vocab_size", 51865)) {}

  std::optional<TokenId> find(const Config& place, std::string_view key, std::string_view spelling) const {
    const std::vector<TokenId> stated = list(place, key);
    if (!stated.empty()) return stated.front();
    const std::optional<TokenId> spelled = find_token_(spelling);
    return spelled && *spelled < vocabulary_ ? spelled : std::nullopt;
  }

  TokenId get(const Config& place, std::string_view key, std::string_view spelling) const {
    const std::optional<TokenId> id = find(place, key, spelling);
    if (!id) place.reject(key, fmt::format("is missing, and the tokenizer has no {}", spelling));
    return *id;
  }

  std::vector<TokenId> list(const Config& place, std::string_view key) const {
    const auto ids = place.get(key, std::vector<std::int64_t>());
    if (std::ranges::any_of(ids, [&](std::int64_t id) { return id < 0 || id >= vocabulary_; }))
      place.reject(key, fmt::format("names a token outside the vocabulary of {}", vocabulary_));
    return {ids.begin(), ids.end()};
  }

  void read_languages(SpeechConfig& speech) const {
    const Config stated = settings_.get("lang_to_id", Config::empty());
    if (!settings_.get("is_multilingual",
                       stated.field_count() > 0 || vocabulary_ >= least_multilingual_vocabulary))
      return;
    std::vector<std::string> spellings = stated.keys();
    if (spellings.empty()) {
      for (const SpokenLanguage& each : spoken_languages())
        spellings.push_back(fmt::format("<|{}|>", each.code));
    }
    for (const std::string& spelling : spellings) {
      if (const auto id = find(stated, spelling, spelling)) speech.languages[language_code(spelling)] = *id;
    }
    const Config tasks = settings_.get("task_to_id", Config::empty());
    speech.transcribe = get(tasks, "transcribe", "<|transcribe|>");
    speech.translate = get(tasks, "translate", "<|translate|>");
    speech.usual_language = language_code(settings_.get("language", std::string()));
    if (!speech.usual_language.empty() && !speech.languages.contains(speech.usual_language))
      settings_.reject("language", "is not one that the model has a token for");
    speech.always_translates = settings_.says("task", "translate");
  }

 private:
  const Config& settings_;
  const FindToken& find_token_;
  std::int64_t vocabulary_;
};

}  // namespace

SpeechConfig read_speech_config(const std::filesystem::path& folder, const FindToken& find_token) {
  const Config model = Config::read(folder / "config.json");
  const Config processor = Config::read_if_present(folder / "processor_config.json");
  SpeechConfig speech;
  read_spectrogram(
      model, processor.get("feature_extractor", Config::read_if_present(folder / "preprocessor_config.json")),
      speech);

  const Config settings = Config::read_if_present(folder / "generation_config.json").with_defaults(model);
  const SpeechTokens tokens(settings, find_token);
  speech.start = tokens.get(settings, "decoder_start_token_id", "<|startoftranscript|>");
  speech.end = tokens.get(settings, "eos_token_id", "<|endoftext|>");
  speech.no_timestamps = tokens.get(settings, "no_timestamps_token_id", "<|notimestamps|>");
  if (speech.no_timestamps <= speech.end)
    settings.reject("no_timestamps_token_id", "must be above eos_token_id");
  speech.previous_text = tokens.find(settings, "prev_sot_token_id", "<|startofprev|>");
  speech.latest_first_timestamp = settings.find<std::int64_t>("max_initial_timestamp_index");
  if (speech.latest_first_timestamp.value_or(0) < 0)
    settings.reject("max_initial_timestamp_index", "is negative");
  speech.rules.suppressed = tokens.list(settings, "suppress_tokens");
  speech.rules.suppressed_at_start = tokens.list(settings, "begin_suppress_tokens");
  tokens.read_languages(speech);
  return speech;
}

}  // namespace pestle
