// The pieces that model families share.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "formats/config.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/linear.hpp"
#include "models/layers/weights.hpp"
#include "pestle/common.hpp"

namespace pestle::models {

using ir::Value;

/// What a family builds its graph from.
struct Source {
  Config config;
  Weights root;
  Weights head = root["lm_head"];
  std::optional<bool> tied = std::nullopt;  ///< In place of `tie_word_embeddings`.
  bool takes_pictures = false;              ///< Whether a tower goes with it.
};

/// How a decoder takes the rows of a picture.
struct PictureInput {
  std::int64_t columns = 0;    ///< 0 if it takes none.
  TokenId token = 0;           ///< The id that it wants beside each.
  bool is_seen_whole = false;  ///< Whether they attend to each other both ways.
};

/// A language model as mathematics.
struct Decoder {
  Value logits;  ///< One row for each of the step's output indices.
  std::int64_t context = 0;
  std::int64_t max_context = context;  ///< More, if the config scales positions beyond its stated context.
  Value hidden;                        ///< The last norm's result, with a row for every token.
  /// If not 0, the graph expects all the tokens of a longer sequence to have the type 1.
  std::int64_t short_context = 0;
  /// The checkpoint's own prediction head, if any. Its argument has each token's embedding, and then the
  /// `hidden` row that the token was chosen from. It gives a guess at the output tokens' own such rows.
  Value predictor;
  PictureInput pictures;
  /// An encoder-decoder's other graph, which reads a source whole and keeps its keys and values.
  Value encoder;
  std::int64_t sound_tokens = 0;  ///< If not 0, a source is so many tokens of sound, and not a text.
};

Value rms_norm(const Value& x, const Value& weight, float epsilon);
Value rms_norm(const Value& x, const Weights& w, float epsilon);
/// Norms each head on its own, with no weight.
Value unit_heads(const Value& x, std::int64_t head_size, float epsilon);
/// Norms each head on its own, and scales them all by the one `weight`, which is as wide as a head.
Value head_norm(const Value& x, const Value& weight, float epsilon);
/// An empty `bias` is none.
Value layer_norm(const Value& x, const Weights& w, float epsilon, std::string_view weight = "weight",
                 std::string_view bias = "bias");

inline constexpr bool with_bias = true;
inline constexpr bool no_bias = false;

/// PyTorch's Linear.
Value dense(const Value& x, const Weights& w, std::int64_t outputs, bool has_bias);

/// A Linear whose first `outputs` rows are activated, and multiply the other `outputs`.
Value gated_dense(const Value& x, const Weights& w, std::int64_t outputs, Activation activation);

struct TokenTables {
  Value embedding;
  Value head;
};

/// Tied tables may be saved under either name or both. As in transformers, two that differ are both used.
TokenTables read_token_tables(const Weights& embedding, const Weights& head, std::int64_t vocabulary,
                              std::int64_t width, bool tied);

/// The logits of the tokens that the step asks for.
Value output_logits(const Value& hidden, const Value& head);

/// Applies `final_logit_softcapping`, if the config has it.
Decoder cap_logits(Decoder decoder, const Config& config);

/// The language model inside one that also takes pictures or sound. Its `towers` are graphs of their own.
Source text_part(const Source& source, std::initializer_list<std::string_view> towers);

Activation read_activation(const Config& config, std::string_view key, std::string_view fallback);
float read_epsilon(const Config& config, std::string_view key, double fallback);
double read_positive(const Config& config, std::string_view key,
                     std::optional<double> fallback = std::nullopt);
int read_layer_count(const Config& config, std::string_view key, int fallback);
/// Refuses the settings by which transformers makes any decoder look ahead, or its layers differ.
void require_plain_decoder(const Config& config);

}  // namespace pestle::models
