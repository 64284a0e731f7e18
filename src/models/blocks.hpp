// The pieces that model families share.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/config.hpp"
#include "ir/ops.hpp"
#include "models/weights.hpp"

namespace pestle::models {

using ir::Value;

/// A language model as mathematics.
struct Decoder {
  Value logits;  ///< One row for each of the step's output indices.
  std::int64_t context = 0;
  std::int64_t max_context = context;  ///< More, if the config scales positions beyond its stated context.
};

Value rms_norm(const Value& x, const Weights& w, float epsilon);
Value layer_norm(const Value& x, const Weights& w, float epsilon);

/// PyTorch's Linear.
Value dense(const Value& x, const Weights& w, std::int64_t outputs, bool has_bias);

struct TokenTables {
  Value embedding;
  Value head;
};

/// Tied tables may be saved under either name or both. As in transformers, two that differ are both used.
TokenTables read_token_tables(const Weights& embedding, const Weights& head, std::int64_t vocabulary,
                              std::int64_t width, bool tied);

/// The logits of the tokens that the step asks for.
Value output_logits(const Value& hidden, const Value& head);

Activation read_activation(const Config& config, std::string_view key, std::string_view fallback);
float read_epsilon(const Config& config, std::string_view key, double fallback);
int read_layer_count(const Config& config, std::string_view key, int fallback);

}  // namespace pestle::models
