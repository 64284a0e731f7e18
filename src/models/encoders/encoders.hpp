// From a model's folder to the graph of an embedding model or a cross-encoder, as sentence-transformers
// would assemble it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "formats/checkpoint.hpp"
#include "models/encoders/bert.hpp"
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
};

struct EncoderGraph {
  ModelKind kind = ModelKind::embedder;
  EncoderBody body;
  TextSettings text;
  Value result;                 ///< One row for each text.
  std::int64_t dimensions = 0;  ///< How many of the result's columns are kept.
  bool normalized = false;
};

/// Throws if Pestle cannot run the model. It reads no weights.
ModelKind read_kind(const std::filesystem::path& folder);
/// Says what a decoder is for, and calls it `name`.
void require_encoder(const std::filesystem::path& folder, std::string_view name);

/// `context` is the one that the user asked for.
EncoderGraph build_encoder(const std::filesystem::path& folder, const TensorMap& tensors,
                           std::optional<std::int64_t> context, const Observer& observer);

}  // namespace pestle::models
