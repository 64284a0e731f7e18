// Changes to a text that keep track of the facts about its origin that later steps need.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/segment.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

struct TrackedText {
  std::string text;
  /// As in `Segment`.
  std::size_t lead = 0;
  /// As in `EncodeOptions`.
  std::vector<ByteRange> literal;
  /// Where each byte came from. If it starts empty, it stays so.
  std::vector<CharacterRange> origins;
};

/// Edits a text from left to right. What no edit covers is kept.
class Rewriter {
 public:
  explicit Rewriter(TrackedText& target) : target_(target) {}

  /// The text as it was before any edit.
  std::string_view source() const { return target_.text; }

  /// The replacement is literal if any of `range` was. It counts as lead if the byte at `anchor` did.
  void replace(ByteRange range, std::string_view replacement, std::size_t anchor);
  void replace(ByteRange range, std::string_view replacement) { replace(range, replacement, range.begin); }
  /// Makes the edits take effect.
  void finish();

 private:
  CharacterRange origin_of(ByteRange range, std::string_view replacement, std::size_t anchor) const;
  void keep_until(std::size_t end);
  /// The literal ranges that overlap `range`, which must not lie before an earlier one.
  std::span<const ByteRange> literal_within(ByteRange range);
  void mark_literal(ByteRange range);

  TrackedText& target_;
  TrackedText result_;
  bool edited_ = false;
  std::size_t consumed_ = 0;
  std::size_t next_literal_ = 0;
};

}  // namespace pestle::text
