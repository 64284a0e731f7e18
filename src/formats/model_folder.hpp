// From what a user typed to a folder of model files, or to the GGUF file that stands for one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "formats/config.hpp"
#include "pestle/common.hpp"

namespace pestle {

enum class ModelParts : std::uint8_t { tokenizer, everything, adapter, weights };

struct FetchOptions {
  ModelParts parts = ModelParts::everything;
  /// Ask the Hub for the revision's newest commit even if the model is cached, and check each cached file
  /// against its checksum. A repository that holds only an adapter is then fetched as one.
  bool update = false;
  /// Set by `outline_model`.
  bool outline = false;
  /// These see the model's config, and then its folder with all its configs, before any weights are
  /// downloaded. They throw to refuse it.
  std::function<void(const Config&)> check_config;
  std::function<void(const std::filesystem::path&)> check_model;
  /// Says which models generate no text. Nothing but modules.json tells how their results are pooled.
  std::function<bool(const Config&)> is_encoder;
};

/// `model` is a folder or a GGUF file, or else a Hub id (`name` or `owner/name`, with an optional `:tag` and
/// `@revision`).
/// A cached model is found without the network.
std::filesystem::path find_model_folder(std::string_view model, const FetchOptions& options,
                                        const Observer& observer);

/// A model's files, as far as they say what it is.
struct ModelOutline {
  /// If the model is not downloaded, this is a temporary folder with its configs, no tokenizer, and weights
  /// that have their headers and no values.
  std::filesystem::path folder;
  std::filesystem::path home;  ///< Where the model is, or will be once it is downloaded.
  std::shared_ptr<const void> keeps_folder;

  bool is_downloaded() const { return folder == home; }
};

/// As `find_model_folder`, but it downloads only configs and headers.
ModelOutline outline_model(std::string_view model, FetchOptions options, const Observer& observer);

}  // namespace pestle
