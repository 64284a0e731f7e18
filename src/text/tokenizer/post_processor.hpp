#pragma once

#include <optional>
#include <vector>

#include "pestle/common.hpp"
#include "text/tokenizer/field.hpp"

namespace pestle::text {

/// The ids that surround those of a single text.
struct PostProcessor {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

/// Reads the `post_processor` of tokenizer.json.
PostProcessor read_post_processor(const std::optional<Field>& component);

}  // namespace pestle::text
