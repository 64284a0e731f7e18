#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/decoding_rules.hpp"
#include "pestle/common.hpp"

namespace pestle {

/// What a model's authors ask of decoding.
struct GenerationConfig {
  std::optional<bool> do_sample;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<TokenId> bos_id;
  /// Those of config.json and of generation_config.json together.
  std::vector<TokenId> end_ids;
  std::vector<std::string> stop_strings;
  /// Each is absent if its settings would change nothing.
  std::optional<TokenRules> token_rules;
  std::optional<TruncationRules> truncation;
  BeamRules beams;
  /// For an encoder-decoder: the token that a reply starts from, and the most that follow it.
  std::optional<TokenId> decoder_start_id;
  std::optional<int> max_tokens;
  /// Why the model cannot be decoded as its authors ask; empty if it can.
  std::string refusal;
};

GenerationConfig read_generation_config(const std::filesystem::path& folder);

}  // namespace pestle
