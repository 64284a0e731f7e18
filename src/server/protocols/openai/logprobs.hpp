// Log-probabilities, in the shape of each route.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json_text.hpp"
#include "pestle/service.hpp"

namespace pestle::server {

JsonText chat_logprobs(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer);

/// Writes those of one reply to /v1/completions, which say where in the text each token starts.
class CompletionLogprobs {
 public:
  CompletionLogprobs(const Tokenizer& tokenizer, std::span<const TokenId> prompt);

  /// `echo` is the text of the update's prompt tokens, if it has any.
  JsonText write(const Update& update, std::string_view echo);

 private:
  /// What the next generated token adds to the text.
  std::string_view part_in_text(TokenId id, std::string_view bytes);
  /// Moves past `bytes` of the text, and returns the index of the character that holds the first.
  std::int64_t pass(std::string_view bytes);
  bool continues_character(char byte) const;

  const Tokenizer* tokenizer_;
  bool starts_text_;             ///< Only special tokens have come, in the prompt and since.
  std::int64_t characters_ = 0;  ///< Begun so far.
  std::string last_character_;   ///< As much of it as has come.
};

}  // namespace pestle::server
