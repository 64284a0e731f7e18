#include "base/nearest_name.hpp"

#include <algorithm>
#include <cstddef>
#include <string>

namespace pestle {
namespace {

constexpr std::size_t longest_mistyped_word = 256;

std::string letters_that_count(std::string_view word) {
  std::string letters;
  for (const char letter : word) {
    if (letter == '-' || letter == '_') continue;
    letters += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return letters;
}

std::size_t edits_of_a_near_miss(std::size_t letters) {
  if (letters < 3) return 0;
  return letters < 8 ? 1 : 2;
}

/// Tries each edit at the first difference, which is cheap because so few are allowed.
bool within_edits(std::string_view a, std::string_view b, std::size_t edits) {
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return a.size() + b.size() <= edits;
  if (edits == 0) return false;
  const auto after = [&](std::size_t in_a, std::size_t in_b) {
    return within_edits(a.substr(in_a), b.substr(in_b), edits - 1);
  };
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return after(1, 1) || after(1, 0) || after(0, 1) || (swapped && after(2, 2));
}

}  // namespace

std::optional<std::string_view> nearest_name(std::string_view word, std::span<const std::string_view> names) {
  if (word.size() > longest_mistyped_word) return std::nullopt;
  const std::string typed = letters_that_count(word);
  std::optional<std::string_view> nearest;
  std::size_t fewest_edits = longest_mistyped_word;
  for (const std::string_view name : names) {
    const std::string known = letters_that_count(name);
    const std::size_t allowed = edits_of_a_near_miss(std::max(typed.size(), known.size()));
    for (std::size_t edits = 0; edits <= allowed && edits < fewest_edits; ++edits) {
      if (!within_edits(typed, known, edits)) continue;
      nearest = name;
      fewest_edits = edits;
    }
  }
  return nearest;
}

}  // namespace pestle
