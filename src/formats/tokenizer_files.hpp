// The files that may hold a tokenizer's vocabulary.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>

#include "formats/paths.hpp"

namespace pestle {

/// What transformers' classes call their SentencePiece model.
inline constexpr std::array sentence_piece_names{"tokenizer.model", "spiece.model", "sentencepiece.bpe.model",
                                                 "sentencepiece.model", "spm.model"};

inline bool has_tokenizer(const std::filesystem::path& folder) {
  const auto has = [&](const char* name) { return is_listed(folder / name); };
  return has("tokenizer.json") || has("vocab.json") || has("vocab.txt") ||
         std::ranges::any_of(sentence_piece_names, has);
}

}  // namespace pestle
