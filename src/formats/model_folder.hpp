// From what a user typed to a folder of model files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "formats/config.hpp"
#include "pestle/common.hpp"

namespace pestle {

enum class ModelParts : std::uint8_t { tokenizer, everything, adapter, weights };

struct FetchOptions {
  ModelParts parts = ModelParts::everything;
  /// Ask the Hub for the revision's newest commit even if the model is cached.
  bool update = false;
  /// Sees the model's or adapter's config before any weights are downloaded, and throws to refuse it.
  std::function<void(const Config&)> check_config;
  /// Says which models generate no text. Nothing but modules.json tells how their results are pooled.
  std::function<bool(const Config&)> is_encoder;
};

/// `model` is a folder, or else a Hub id (`name` or `owner/name`, with an optional `@revision`).
/// A cached model is found without the network.
std::filesystem::path find_model_folder(std::string_view model, const FetchOptions& options,
                                        const Observer& observer);

}  // namespace pestle
