// What stands for SentencePiece's own steps, written as in tokenizer.json.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "text/tokenizer/bpe.hpp"

namespace pestle::text {

/// `kind` is `String` or `Regex`.
Json replace_step(const char* kind, std::string_view pattern, std::string_view content);
Json metaspace_step(std::string_view scheme, bool splits);
std::vector<Json> piece_decoders(bool byte_fallback, bool has_prefix);

/// SentencePiece has no merges: any two of the `ranked` pieces merge if they spell another, in its turn.
std::unique_ptr<const Model> bpe_of_pieces(Vocabulary vocabulary, std::span<const TokenId> ranked,
                                           BpeOptions options, const std::string& place);

}  // namespace pestle::text
