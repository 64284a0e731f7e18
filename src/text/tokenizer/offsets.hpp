// Where a text's tokens lie in it. Only token classifiers ask, so the usual path keeps no such account.
#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

struct LocatedIds {
  std::vector<TokenId> ids;
  std::vector<CharacterRange> offsets;  ///< One for each id, as the reference's `offset_mapping` has them.
};

/// Without the post-processor's tokens. `text` must be valid UTF-8.
LocatedIds locate_ids(const Tokenizer::Pipeline& pipeline, std::string_view text);

}  // namespace pestle::text
