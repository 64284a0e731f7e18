// From a classifier's logits to labels, as transformers' pipelines give them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "models/encoders/labels.hpp"
#include "pestle/encoder.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle {

/// Turns `logits` into scores, and returns every class, best first.
std::vector<Label> label_text(const models::LabelSet& classes, std::span<float> logits);

/// `logits` has a row for each token. Each token takes its best class, and neighbours of one class join
/// unless the later one's name starts with `B-`. The class `O` is left out.
std::vector<Label> label_spans(const models::LabelSet& classes, std::span<float> logits,
                               const text::EncoderInput& input, std::string_view text);

}  // namespace pestle
