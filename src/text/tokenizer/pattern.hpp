// What the Split and Replace steps look for.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/work_watch.hpp"
#include "text/tokenizer/field.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

/// The result of a search, with working memory that the next search of the same pattern reuses.
struct Matches {
  void add(ByteRange range) {
    if (ranges.size() == ranges.capacity()) check_work(2 * ranges.size() * sizeof(ByteRange));
    ranges.push_back(range);
  }

  std::vector<ByteRange> ranges;
  std::shared_ptr<void> workspace;
};

class Pattern {
 public:
  virtual ~Pattern() = default;

  /// The matches from left to right, which do not overlap but may be empty.
  const std::vector<ByteRange>& find_all(std::string_view text, Matches& matches) const {
    matches.ranges.clear();
    if (!text.empty()) search(text, matches);
    return matches.ranges;
  }

 private:
  virtual void search(std::string_view text, Matches& matches) const = 0;
};

/// Reads `{"String": ...}` or `{"Regex": ...}`.
std::unique_ptr<const Pattern> read_pattern(const Field& pattern);
std::unique_ptr<const Pattern> literal_pattern(std::string_view text);
/// Matches each single character that passes `test`.
std::unique_ptr<const Pattern> character_pattern(bool (*test)(char32_t));

}  // namespace pestle::text
