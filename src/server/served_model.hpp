#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "pestle/encoder.hpp"
#include "pestle/service.hpp"

namespace pestle::server {

class EncoderWorker;

struct ServedModel {
  std::string name;
  ModelKind kind;
  const ModelInfo& info;
  const Tokenizer& tokenizer;

  // For a decoder.
  const Model* model = nullptr;
  Service* service = nullptr;
  std::filesystem::path chat_template;  ///< The file that replaces the model's own, if any.
  std::optional<bool> think;            ///< Unless a request says otherwise.

  // For an embedder or a reranker.
  EncoderWorker* worker = nullptr;
  bool takes_token_ids = false;
  bool truncates = false;  ///< Unless a request says otherwise.
};

/// The model stays loaded while a lease on it lasts. Any thread may let go of one, the model's own too.
using Lease = std::shared_ptr<const ServedModel>;

}  // namespace pestle::server
