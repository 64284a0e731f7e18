// The model that an adapter says it was trained on.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "formats/config.hpp"
#include "pestle/common.hpp"

namespace pestle::adapter {

/// A Hub id, or a folder on the machine that trained it; empty if the config does not say.
std::string base_model_of(const Config& config);

/// If `model` is a Hub repository whose own adapter was trained on another model, the name of that one.
std::optional<std::string> other_base_of(const std::filesystem::path& model);

/// The folder with a model's own weights. A repository with another base has them fetched only now.
std::filesystem::path find_own_weights(const std::filesystem::path& model, const Observer& observer);

/// The folder with the weights that a model's own adapter applies to. As in transformers, those are a
/// folder's own, but for a Hub repository they are its base model's: its own often have the adapter merged
/// into them. `update` is that of `FetchOptions`.
std::filesystem::path find_base_weights(const std::filesystem::path& model, bool update,
                                        const Observer& observer);

/// Any model of the same shapes fits an adapter, so only the names can show a mistake. They cannot prove one:
/// a model may be copied under any name.
void warn_of_another_base(const std::filesystem::path& adapter, const std::filesystem::path& model,
                          const Observer& observer);

}  // namespace pestle::adapter
