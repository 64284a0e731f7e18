// SentencePiece's table of character replacements.
#pragma once

#include "text/tokenizer/normalizer.hpp"

namespace pestle::text {

/// `charsmap` is the table in Base64.
NormalizerStep read_precompiled(const Field& charsmap);

}  // namespace pestle::text
