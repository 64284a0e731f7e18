// Cuts normalized text into the words that the model encodes one by one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/segment.hpp"

namespace pestle::text {

/// Receives segments in order. None is empty, and each lasts only for the call.
using SegmentSink = std::function<void(const Segment&)>;

class PreTokenizer {
 public:
  /// Makes a sink, with working memory of its own, that passes its results to the given one.
  using Step = std::function<SegmentSink(SegmentSink)>;

  /// Reads the `pre_tokenizer` of tokenizer.json.
  explicit PreTokenizer(const std::optional<Field>& component);
  /// Adds a last step, which makes a word of each match.
  void isolate(std::shared_ptr<const Pattern> pattern);

  /// A sink for one thread that cuts what it is given into words for `words`.
  SegmentSink connect(SegmentSink words) const;
  /// Whether the words have yet to be spelled in the byte alphabet, which a cache can mostly avoid.
  bool leaves_bytes_to_spell() const { return leaves_bytes_to_spell_; }
  /// Whether a word is sure to end at a space, whatever follows.
  bool cuts_before_spaces() const { return cuts_before_spaces_; }
  /// Whether the text's own spaces belong to no word.
  bool drops_spaces() const { return drops_spaces_; }

 private:
  std::vector<Step> steps_;
  bool leaves_bytes_to_spell_ = false;
  bool cuts_before_spaces_ = false;
  bool drops_spaces_ = false;
};

}  // namespace pestle::text
