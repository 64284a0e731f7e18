// Finds the name that a mistyped word was meant to be.
#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace pestle {

/// The name nearest to `word`, if `word` is a near miss of it; the first, if several are equally near.
/// Case, `-` and `_` do not count. An edit adds, drops or changes a letter, or swaps two neighbours. A near
/// miss has no edit if the longer word has under three letters, one if it has under eight, and else two.
std::optional<std::string_view> nearest_name(std::string_view word, std::span<const std::string_view> names);

}  // namespace pestle
