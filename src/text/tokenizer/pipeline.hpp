#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/decoder.hpp"
#include "text/tokenizer/model.hpp"
#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/post_processor.hpp"
#include "text/tokenizer/pre_tokenizer.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

struct Tokenizer::Pipeline {
  static Pipeline read(const std::filesystem::path& folder, bool lowercase);
  /// `steps` has the keys of tokenizer.json for all but the model and the added tokens.
  static Pipeline assemble(const Field& steps, std::unique_ptr<const Model> model,
                           std::span<const AddedToken> tokens, bool lowercase,
                           NormalizerStep character_map = {});

  /// Whether the ids up to a space that follows a word are sure not to depend on what comes after it.
  bool treats_words_apart() const;

  /// What the decoder is given for `id`: nothing for an unused id, or a special token that is not kept.
  std::optional<std::string_view> token(TokenId id, bool keep_special_tokens) const;

  std::unique_ptr<const Model> model;
  Normalizer normalizer;
  AddedTokens added_tokens;
  PreTokenizer pre_tokenizer;
  PostProcessor post_processor;
  Decoder decoder;
  /// Whether a text that is too long loses its start, and not its end.
  bool truncates_start = false;
};

}  // namespace pestle::text
