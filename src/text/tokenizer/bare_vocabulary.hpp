// Folders without tokenizer.json, for which transformers takes the other steps from the tokenizer's class.
#pragma once

#include <filesystem>

#include "text/tokenizer/pipeline.hpp"

namespace pestle::text {

/// From vocab.json and merges.txt. `config` is tokenizer_config.json.
Tokenizer::Pipeline read_bare_bpe(const std::filesystem::path& folder, const Field& config, bool lowercase);
/// From vocab.txt.
Tokenizer::Pipeline read_bare_word_piece(const std::filesystem::path& folder, const Field& config,
                                         bool lowercase);

}  // namespace pestle::text
