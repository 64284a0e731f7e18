// SentencePiece's table of character replacements.
#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/normalizer.hpp"

namespace pestle::text {

/// `place` starts its errors.
NormalizerStep map_by_table(std::string_view table, std::string place);
/// `charsmap` is the table in Base64.
NormalizerStep read_precompiled(const Field& charsmap);

}  // namespace pestle::text
