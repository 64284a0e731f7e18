// SentencePiece's model: of all ways to cut a word into tokens, the one whose scores have the largest sum.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/model.hpp"

namespace pestle::text {

struct UnigramOptions {
  std::optional<TokenId> unknown_id;
  bool byte_fallback = false;
  /// Whether the reference reads these scores from JSON, which can change their last bits.
  bool via_decimals = false;
};

/// There is a score for each token, and at least one. `place` starts its errors.
std::unique_ptr<const Model> make_unigram(std::span<const std::string_view> tokens,
                                          std::vector<double> scores, const UnigramOptions& options,
                                          std::string place);

/// From the `model` of tokenizer.json.
std::unique_ptr<const Model> read_unigram(const Field& model);

}  // namespace pestle::text
