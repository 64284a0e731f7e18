// What users read about each kind of model.
#pragma once

#include <string_view>

#include "pestle/encoder.hpp"

namespace pestle::server {

struct KindWords {
  std::string_view name;
  std::string_view description;
  std::string_view routes;
};

inline KindWords words_for(ModelKind kind) {
  if (kind == ModelKind::embedder) return {"embedder", "an embedding model", "/v1/embeddings"};
  if (kind == ModelKind::reranker) return {"reranker", "a cross-encoder", "/v1/rerank"};
  if (kind == ModelKind::transcriber) return {"transcriber", "a speech model", "/v1/audio/transcriptions"};
  if (kind == ModelKind::classifier) return {"classifier", "a classifier", "/classify"};
  if (kind == ModelKind::token_classifier) return {"token_classifier", "a token classifier", "/classify"};
  return {"decoder", "a model that generates text", "/v1/chat/completions or /v1/completions"};
}

}  // namespace pestle::server
