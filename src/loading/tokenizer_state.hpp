// What the public Tokenizer holds. A Model shares it.
#pragma once

#include <memory>

#include "loading/model_files.hpp"
#include "pestle/tokenizer.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle {

struct Tokenizer::State {
  text::Tokenizer tokenizer;
  text::ChatTemplate chat_template;
  Observer observer;
};

std::shared_ptr<const Tokenizer::State> load_tokenizer_state(const TokenizerFolders& folders,
                                                             const TokenizerOptions& options);

}  // namespace pestle
