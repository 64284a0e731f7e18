// From a model's folder to the graph of an embedding model, a reranker or a classifier, as
// sentence-transformers would assemble it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "formats/checkpoint.hpp"
#include "models/encoders/body.hpp"
#include "models/encoders/from_decoder.hpp"
#include "models/encoders/labels.hpp"
#include "models/encoders/prompts.hpp"
#include "pestle/encoder.hpp"

namespace pestle::models {

/// How texts become the graph's inputs.
struct TextSettings {
  std::int64_t context = 0;
  bool lowercase = false;
  bool uses_token_types = false;
  Prompts prompts;
  bool pools_prefix = true;
  /// Whether a query and a document go into a chat template or a prompt, and are not just joined.
  enum class Prompting : std::uint8_t { never, always, if_there_is_a_template } prompting = Prompting::never;
  /// Whether the head reads a text's last token, not counting any that are `padding_id`.
  bool reads_last_token = false;
  std::optional<TokenId> padding_id;
};

struct EncoderGraph {
  ModelKind kind = ModelKind::embedder;
  EncoderBody body;
  TextSettings text;
  Value result;                 ///< One row for each text, or for each token of a token classifier.
  std::int64_t dimensions = 0;  ///< How many of the result's columns are kept.
  bool normalized = false;
  Activation score_activation = Activation::none;  ///< From the result to a pair's scores.
  LabelSet classes;                                ///< Empty unless it has a classifier.
};

/// Throws if Pestle cannot run the model. It reads no weights.
ModelKind read_kind(const std::filesystem::path& folder);
/// Says what a decoder is for, and calls it `name`.
void require_encoder(const std::filesystem::path& folder, std::string_view name);

/// Whether it is a Qwen3 with nothing to say that it does more than generate. Qwen3-Reranker was first
/// published so.
bool is_bare_qwen3(const std::filesystem::path& folder);

/// `context` is the one that the user asked for. `verdicts` are for a bare Qwen3, which is built as a
/// reranker.
EncoderGraph build_encoder(const std::filesystem::path& folder, const TensorMap& tensors,
                           std::optional<std::int64_t> context, const Verdicts& verdicts,
                           const Observer& observer);

}  // namespace pestle::models
