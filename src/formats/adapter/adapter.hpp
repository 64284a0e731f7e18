// PEFT's LoRA adapters.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "formats/checkpoint.hpp"
#include "formats/config.hpp"
#include "pestle/common.hpp"

namespace pestle {

inline constexpr std::string_view adapter_config_name = "adapter_config.json";
inline constexpr std::string_view adapter_weights_name = "adapter_model.safetensors";

/// The folder of the adapter that a model runs with: `adapter`, a folder or a Hub id; else the model's own
/// folder if it has one; else empty.
std::filesystem::path find_adapter(const std::filesystem::path& model, std::string_view adapter,
                                   const Observer& observer);

/// The model's checkpoint with that adapter applied: the tensors that the adapter has whole are replaced, and
/// those that it has factors for get an `update`. No values are read.
TensorMap open_adapted_checkpoint(const std::filesystem::path& model, std::string_view adapter,
                                  const Observer& observer);

/// The error for an adapter that is named as a model.
std::string describe_lone_adapter(const Config& adapter_config);

}  // namespace pestle
