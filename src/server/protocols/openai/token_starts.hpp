#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "pestle/service.hpp"

namespace pestle::server {

/// The byte of `text` at which each of its tokens starts, and then its size. Where the tokenizer has
/// normalized the text, that is an estimate.
std::vector<std::size_t> token_starts(std::string_view text, std::span<const ScoredToken> tokens,
                                      const Tokenizer& tokenizer);

}  // namespace pestle::server
