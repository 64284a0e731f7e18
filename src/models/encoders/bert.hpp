#pragma once

#include <cstdint>
#include <optional>

#include "models/layers/blocks.hpp"
#include "pestle/common.hpp"

namespace pestle::models {

/// A model that reads whole texts, up to the modules that make one row of each.
struct EncoderBody {
  Value hidden;  ///< One row for each token, or each text's scores if a classifier was asked for.
  std::int64_t vocabulary = 0;
  std::int64_t max_tokens = 0;
  std::int64_t token_types = 1;
  /// If set, position ids start after this token's id, and the token itself has that id for its position.
  std::optional<TokenId> padding_id;
};

/// Without `labels`, the result is the last layer's.
EncoderBody bert(const Config& config, const Weights& root, std::optional<std::int64_t> labels);
EncoderBody roberta(const Config& config, const Weights& root, std::optional<std::int64_t> labels);

}  // namespace pestle::models
