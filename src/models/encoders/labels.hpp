// What a classifier's config says about its classes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/config.hpp"

namespace pestle::models {

struct LabelSet {
  /// How logits become scores.
  enum class Scoring : std::uint8_t { softmax, sigmoid, none };

  std::vector<std::string> names;
  Scoring scoring = Scoring::softmax;
};

std::int64_t read_label_count(const Config& config);
/// Scores are those of transformers' pipelines. Call it only once the weights have borne out the count.
LabelSet read_labels(const Config& config, bool labels_tokens);

}  // namespace pestle::models
