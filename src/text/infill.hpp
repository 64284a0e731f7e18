// Prompts that ask a code model for the text between a prefix and a suffix.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::vector<File> other_files;  ///< For the model to see first.
};

/// Whether the vocabulary has the tokens for it.
bool can_infill(const Tokenizer& tokenizer);

// These throw if it has not.

/// A prompt with more than `max_ids` is a `context_overflow`. Tokens that the texts spell stay text.
std::vector<TokenId> infill_prompt(const Tokenizer& tokenizer, const Infill& infill, std::size_t max_ids);
/// With these the model starts something else, so they end the reply as its end tokens do.
std::vector<TokenId> infill_ends(const Tokenizer& tokenizer);

}  // namespace pestle::text
