// Folders with only SentencePiece's model file, from which each class of transformers builds its own steps.
#pragma once

#include <filesystem>

#include "text/tokenizer/pipeline.hpp"

namespace pestle::text {

/// `config` is the tokenizer_config.json beside `path`.
Tokenizer::Pipeline read_sentence_piece(const std::filesystem::path& path, const Field& config,
                                        bool lowercase);

}  // namespace pestle::text
