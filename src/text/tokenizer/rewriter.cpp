#include "text/tokenizer/rewriter.hpp"

#include <algorithm>
#include <utility>

#include "base/work_watch.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {

void Rewriter::replace(ByteRange range, std::string_view replacement, std::size_t anchor) {
  if (!std::exchange(edited_, true)) result_.text.reserve(source().size());
  check_work(source().size() + result_.text.capacity());
  keep_until(range.begin);
  const std::size_t start = result_.text.size();
  result_.text += replacement;
  if (!target_.origins.empty())
    result_.origins.resize(result_.text.size(), origin_of(range, replacement, anchor));
  if (anchor < target_.lead) result_.lead = result_.text.size();
  if (!literal_within(range).empty()) mark_literal({start, result_.text.size()});
  consumed_ = range.end;
}

void Rewriter::finish() {
  if (!edited_) return;
  keep_until(source().size());
  target_ = std::move(result_);
}

/// As in the reference, one character comes from one. Several that replace several share all their origins.
CharacterRange Rewriter::origin_of(ByteRange range, std::string_view replacement, std::size_t anchor) const {
  const std::vector<CharacterRange>& origins = target_.origins;
  const bool is_one = replacement.empty() || unicode::next_offset(replacement, 0) == replacement.size();
  if (is_one || range.begin == range.end) return origins[std::min(anchor, origins.size() - 1)];
  return {origins[range.begin].begin, origins[range.end - 1].end};
}

void Rewriter::keep_until(std::size_t end) {
  if (end == consumed_) return;
  const std::size_t start = result_.text.size();
  const auto moved = [&](std::size_t offset) {
    return start + std::clamp(offset, consumed_, end) - consumed_;
  };
  result_.text += source().substr(consumed_, end - consumed_);
  if (const auto& origins = target_.origins; !origins.empty())
    result_.origins.insert(result_.origins.end(), origins.begin() + consumed_, origins.begin() + end);
  if (consumed_ < target_.lead) result_.lead = moved(target_.lead);
  for (const ByteRange& range : literal_within({consumed_, end}))
    mark_literal({moved(range.begin), moved(range.end)});
  consumed_ = end;
}

std::span<const ByteRange> Rewriter::literal_within(ByteRange range) {
  const std::span<const ByteRange> literal = target_.literal;
  while (next_literal_ < literal.size() && literal[next_literal_].end <= range.begin) ++next_literal_;
  std::size_t end = next_literal_;
  while (end < literal.size() && literal[end].begin < range.end) ++end;
  return literal.subspan(next_literal_, end - next_literal_);
}

void Rewriter::mark_literal(ByteRange range) {
  if (!result_.literal.empty() && result_.literal.back().end == range.begin) {
    result_.literal.back().end = range.end;
  } else if (range.begin < range.end) {
    result_.literal.push_back(range);
  }
}

}  // namespace pestle::text
