// A query and a document in the prompt of a language model that judges them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "loading/loaded_tokenizer.hpp"

namespace pestle {

class PairPrompt {
 public:
  /// Uses the chat template if that has places for a query and a document, and otherwise Qwen3-Reranker's
  /// prompt. An empty `instruction` leaves the prompt's own.
  PairPrompt(const LoadedTokenizer& tokenizer, std::string instruction, std::string_view query);

  /// What is too long is cut before the prompt's last part, which asks for the verdict.
  text::EncoderInput with(std::string_view document, std::size_t max_ids) const;

 private:
  text::RenderedChat render(std::string_view document) const;

  const LoadedTokenizer& tokenizer_;
  std::string instruction_;
  std::string_view query_;
  std::vector<TokenId> ending_;
};

}  // namespace pestle
