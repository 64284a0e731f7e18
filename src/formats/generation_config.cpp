#include "formats/generation_config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "formats/checkpoint.hpp"
#include "formats/config.hpp"
#include "formats/gguf/model.hpp"
#include "formats/paths.hpp"

namespace pestle {
namespace {

/// The settings that ask for another way to decode than greedily, by sampling or by plain beam search.
std::vector<std::string_view> unsupported_methods(const Config& settings) {
  std::vector<std::string_view> keys;
  if (settings.get<double>("num_beams", 1) > 1 && settings.get<bool>("do_sample", false))
    keys = {"num_beams", "do_sample"};
  if (settings.get<double>("num_beam_groups", 1) > 1) keys.emplace_back("num_beam_groups");
  if (settings.get<double>("guidance_scale", 1) != 1) keys.emplace_back("guidance_scale");
  // Contrastive search chooses among the top k, which transformers takes as 50 unless told.
  if (settings.get<double>("penalty_alpha", 0) > 0 && !settings.get<bool>("do_sample", false) &&
      settings.get<std::int64_t>("top_k", 50) > 1)
    keys.emplace_back("penalty_alpha");
  if (settings.get<bool>("token_healing", false)) keys.emplace_back("token_healing");
  for (const char* key : {"constraints", "force_words_ids", "dola_layers", "watermarking_config"}) {
    if (settings.has(key)) keys.emplace_back(key);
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

std::int64_t token_count(const Config& settings, std::string_view key) {
  return settings.get<std::int64_t>(key, 0) == 0 ? 0 : settings.size(key);
}

/// A setting whose lists nest or mix types, which `Config` does not read.
class ListSetting {
 public:
  ListSetting(const Config& settings, const std::filesystem::path& file, std::string_view key,
              std::string_view form)
      : settings_(settings), key_(key), form_(form) {
    if (settings.has(key)) list_ = read_json_file(file)[std::string(key)];
    require(list_.is_array());
  }

  const Json& list() const { return list_; }

  void require(bool holds) const {
    if (!holds) settings_.reject(key_, fmt::format("must be {}", form_));
  }

  std::vector<TokenId> ids_in(const Json& sequence) const {
    require(sequence.is_array() && !sequence.empty());
    for (const Json& id : sequence) require(is_count(id));
    return sequence.get<std::vector<TokenId>>();
  }

  static bool is_count(const Json& value) {
    if (!value.is_number()) return false;
    const auto number = value.get<double>();
    return number >= 0 && number <= std::numeric_limits<TokenId>::max() &&
           number == static_cast<TokenId>(number);
  }

 private:
  const Config& settings_;
  std::string_view key_;
  std::string_view form_;
  Json list_ = Json::array();
};

void read_list_rules(const Config& settings, const std::filesystem::path& file, TokenRules& rules) {
  const ListSetting words(settings, file, "bad_words_ids", "lists of token ids, as [[5], [6, 7]]");
  for (const Json& word : words.list()) rules.bad_words.push_back(words.ids_in(word));

  const ListSetting biases(settings, file, "sequence_bias",
                           "lists of token ids with their biases, as [[[6, 7], -2.5]]");
  for (const Json& pair : biases.list()) {
    biases.require(pair.is_array() && pair.size() == 2 && pair[1].is_number() &&
                   pair[1].get<double>() <= not_negative.highest);
    rules.sequence_bias[biases.ids_in(pair[0])] = pair[1].get<float>();
  }

  const ListSetting decay(settings, file, "exponential_decay_length_penalty",
                          "a number of tokens and a factor above 0, as [15, 1.6]");
  const Json& pair = decay.list();
  if (pair.empty()) return;
  decay.require(pair.size() == 2 && ListSetting::is_count(pair[0]) && pair[1].is_number());
  rules.decay_start = pair[0].get<std::int64_t>();
  rules.decay_factor = pair[1].get<double>();
  decay.require(rules.decay_factor >= positive.lowest && rules.decay_factor <= positive.highest);
}

std::optional<TokenRules> read_token_rules(const Config& settings, const std::filesystem::path& file) {
  TokenRules rules{
      .suppressed = token_ids(settings, "suppress_tokens"),
      .suppressed_at_start = token_ids(settings, "begin_suppress_tokens"),
      .unique_ngram_size = token_count(settings, "no_repeat_ngram_size"),
      .unique_prompt_ngram_size = token_count(settings, "encoder_no_repeat_ngram_size"),
      .prompt_reward = number_in(positive, settings, "encoder_repetition_penalty").value_or(1),
      .min_new_tokens = token_count(settings, "min_new_tokens"),
      .min_length = settings.has("min_new_tokens") ? 0 : token_count(settings, "min_length"),
      .forced_first = token_ids(settings, "forced_bos_token_id"),
      .forced_last = token_ids(settings, "forced_eos_token_id"),
  };
  read_list_rules(settings, file, rules);
  if (rules == TokenRules{}) return std::nullopt;
  return rules;
}

std::optional<TruncationRules> read_truncation(const Config& settings) {
  // transformers takes a cutoff of 1 for none.
  const auto cutoff = [&](std::string_view key) {
    const float value = number_in(probability, settings, key).value_or(0);
    return value < 1 ? value : 0;
  };
  const TruncationRules rules{.top_h = number_in(probability, settings, "top_h"),
                              .typical_p = number_in(probability, settings, "typical_p").value_or(1),
                              .epsilon_cutoff = cutoff("epsilon_cutoff"),
                              .eta_cutoff = cutoff("eta_cutoff")};
  return rules == TruncationRules{} ? std::nullopt : std::optional(rules);
}

BeamRules read_beams(const Config& settings) {
  const std::int64_t width = settings.size("num_beams", 1);
  if (width > BeamRules::widest)
    settings.reject("num_beams", fmt::format("is {}, over the limit of {}", width, BeamRules::widest));
  using enum BeamRules::Stopping;
  return {static_cast<int>(width),
          number_in({-100, 100, "from -100 to 100"}, settings, "length_penalty").value_or(1),
          settings.says("early_stopping", "never")      ? never
          : settings.get<bool>("early_stopping", false) ? early
                                                        : when_unlikely};
}

void read_reply_start_and_length(const Config& model, const Config& settings, GenerationConfig& result) {
  for (const Config* source : {&model, &settings}) {
    if (const auto ids = token_ids(*source, "decoder_start_token_id"); !ids.empty())
      result.decoder_start_id = ids.front();
  }
  // Older configs list transformers' default of 20, which nobody chose.
  constexpr std::int64_t unchosen_length = 20;
  if (settings.has("max_new_tokens")) {
    result.max_tokens = static_cast<int>(settings.size("max_new_tokens"));
  } else if (const std::int64_t length = settings.size("max_length", unchosen_length);
             length != unchosen_length) {
    result.max_tokens = static_cast<int>(length - 1);
  }
}

std::vector<std::string> read_stop_strings(const Config& settings) {
  auto stops = settings.get("stop_strings", std::vector<std::string>());
  if (std::ranges::count(stops, std::string()) > 0) settings.reject("stop_strings", "holds an empty string");
  return stops;
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder) {
  const Config model = gguf::is_model_file(folder) ? read_model_config(folder)
                                                   : Config::read_if_present(folder / "config.json");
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
      .stop_strings = read_stop_strings(settings),
      .token_rules = read_token_rules(settings, file),
      .truncation = read_truncation(settings),
      .beams = read_beams(settings),
  };
  if (model.has("decoder_start_token_id") || settings.has("decoder_start_token_id"))
    read_reply_start_and_length(model, settings, result);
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

  if (const auto keys = unsupported_methods(settings); !keys.empty()) {
    // It may reach a server's clients, so it has no path.
    result.refusal = fmt::format(
        "the model's {} sets \"{}\", which is not supported; to decode without it, give a temperature: "
        "--temperature to `pestle run`, or \"temperature\" in a request or in a program's options. 0 is "
        "greedy",
        file.filename().string(), fmt::join(keys, "\" and \""));
  }
  return result;
}

}  // namespace pestle
