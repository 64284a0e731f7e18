#include "formats/generation_config.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "formats/config.hpp"
#include "formats/paths.hpp"

namespace pestle {
namespace {

struct NumericSetting {
  std::string_view key;
  double neutral;
  bool only_when_sampling = false;
};

// Settings of transformers that Pestle does not apply, by the way each is switched off.
constexpr auto off_when_neutral = std::to_array<NumericSetting>({
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"guidance_scale", 1},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"no_repeat_ngram_size", 0},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"typical_p", 1, true},
    {"epsilon_cutoff", 0, true},
    {"eta_cutoff", 0, true},
    {"top_h", 1, true},
});
constexpr auto off_when_empty = std::to_array<std::string_view>(
    {"suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"});
constexpr auto off_when_absent = std::to_array<std::string_view>(
    {"bad_words_ids", "force_words_ids", "sequence_bias", "stop_strings", "dola_layers",
     "exponential_decay_length_penalty", "watermarking_config"});

std::vector<std::string_view> unapplied_settings(const Config& settings, bool sampling) {
  std::vector<std::string_view> keys;
  for (const auto& [key, neutral, only_when_sampling] : off_when_neutral) {
    if ((sampling || !only_when_sampling) && settings.get(key, neutral) != neutral) keys.push_back(key);
  }
  for (const std::string_view key : off_when_empty) {
    if (!settings.get(key, std::vector<std::int64_t>()).empty()) keys.push_back(key);
  }
  for (const std::string_view key : off_when_absent) {
    if (settings.has(key)) keys.push_back(key);
  }
  return keys;
}

struct Range {
  float lowest;
  float highest;
  std::string_view words;
};

constexpr Range probability{0, 1, "from 0 to 1"};
constexpr Range not_negative{0, std::numeric_limits<float>::max(), "finite and at least 0"};
constexpr Range positive{std::numeric_limits<float>::min(), not_negative.highest, "finite and above 0"};

std::optional<float> number_in(const Range& range, const Config& settings, std::string_view key) {
  const std::optional<double> value = settings.find<double>(key);
  if (!value) return std::nullopt;
  const bool in_range = *value >= range.lowest && *value <= range.highest;
  if (!in_range) settings.reject(key, fmt::format("must be {}, not {}", range.words, *value));
  return static_cast<float>(*value);
}

/// transformers writes "no limit" as 0, and vLLM as -1.
std::optional<int> top_k_of(const Config& settings) {
  const auto count = settings.get<std::int64_t>("top_k", 0);
  if (count == 0 || count == -1) return std::nullopt;
  return static_cast<int>(settings.size("top_k"));
}

/// Some configs write "no such token" as -1.
std::vector<TokenId> token_ids(const Config& config, std::string_view key) {
  std::vector<TokenId> ids;
  for (const std::int64_t id : config.get(key, std::vector<std::int64_t>())) {
    if (id < -1 || !std::in_range<TokenId>(id))
      config.reject(key, fmt::format("holds {}, not a token id", id));
    if (id >= 0) ids.push_back(static_cast<TokenId>(id));
  }
  return ids;
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder, const Observer& observer) {
  const Config model = Config::read_if_present(folder / "config.json");
  // Older checkpoints keep these settings in config.json.
  const bool has_own_file = is_listed(folder / "generation_config.json");
  const std::filesystem::path file = folder / (has_own_file ? "generation_config.json" : "config.json");
  const Config settings = has_own_file ? Config::read(file) : model;

  GenerationConfig result{
      .do_sample = settings.find<bool>("do_sample"),
      .temperature = number_in(not_negative, settings, "temperature"),
      .top_k = top_k_of(settings),
      .top_p = number_in(probability, settings, "top_p"),
      .min_p = number_in(probability, settings, "min_p"),
      .repetition_penalty = number_in(positive, settings, "repetition_penalty"),
  };
  // Those list every default, so theirs is no wish for greedy decoding.
  if (!has_own_file && result.do_sample == false) result.do_sample.reset();
  // A model that also reads images may name its tokens only in its text part.
  const Config text_part = model.get("text_config", Config::empty());
  for (const Config* source : {&text_part, &model, &settings}) {
    if (const auto ids = token_ids(*source, "bos_token_id"); !ids.empty()) result.bos_id = ids.front();
    for (const TokenId id : token_ids(*source, "eos_token_id")) result.end_ids.push_back(id);
  }
  std::ranges::sort(result.end_ids);
  result.end_ids.erase(std::unique(result.end_ids.begin(), result.end_ids.end()), result.end_ids.end());

  for (const std::string_view key : unapplied_settings(settings, result.do_sample.value_or(false))) {
    observer.warn(fmt::format("{}: \"{}\" is not applied, so the output may differ from transformers'",
                              file.string(), key));
  }
  return result;
}

}  // namespace pestle
