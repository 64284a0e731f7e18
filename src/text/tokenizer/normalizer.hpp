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
  /// Reads the `normalizer` of tokenizer.json.
  explicit Normalizer(const std::optional<Field>& component);

  bool empty() const { return steps_.empty(); }
  void apply(TrackedText& text) const;

 private:
  std::vector<NormalizerStep> steps_;
};

}  // namespace pestle::text
