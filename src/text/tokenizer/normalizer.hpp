#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/rewriter.hpp"

namespace pestle::text {

/// One pass over a text that is not empty.
using NormalizerStep = std::function<void(Rewriter&)>;

class Normalizer {
 public:
  /// Reads the `normalizer` of tokenizer.json. A `character_map` runs before its steps.
  Normalizer(const std::optional<Field>& component, bool lowercase_first, NormalizerStep character_map = {});

  bool empty() const { return steps_.empty(); }
  /// Whether it is sure to keep a space after a word, and to change nothing before it for what follows.
  bool treats_words_apart() const { return treats_words_apart_; }
  void apply(TrackedText& text) const;

 private:
  std::vector<NormalizerStep> steps_;
  bool treats_words_apart_ = true;
};

}  // namespace pestle::text
