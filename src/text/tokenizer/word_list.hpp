#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "text/tokenizer/pattern.hpp"

namespace pestle::text {

/// Matches any of `words`, and the longest where several start. There may be thousands.
std::unique_ptr<const Pattern> word_list_pattern(std::span<const std::string_view> words);

}  // namespace pestle::text
