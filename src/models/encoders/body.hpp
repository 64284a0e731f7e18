// What a family of encoders builds.
#pragma once

#include <cstdint>
#include <optional>

#include "models/layers/blocks.hpp"
#include "pestle/common.hpp"

namespace pestle::models {

/// The last layer that a checkpoint was trained with.
struct TaskHead {
  enum class Labels : std::uint8_t { nothing, texts, tokens };

  Labels labels = Labels::nothing;
  std::int64_t classes = 0;
};

/// A model that reads whole texts, up to the modules that make one row of each.
struct EncoderBody {
  /// The last layer's result, with a row for each token; or a head's logits, for each of the step's outputs.
  Value hidden;
  std::int64_t vocabulary = 0;
  std::int64_t max_tokens = 0;
  std::int64_t token_types = 1;
  /// If set, position ids start after this token's id, and the token itself has that id for its position.
  std::optional<TokenId> padding_id;
};

/// The rows that a head reads: one of each text, or all if it labels tokens.
inline Value output_rows_of(const Value& hidden) { return gather(hidden, input(ir::Input::output_indices)); }

}  // namespace pestle::models
