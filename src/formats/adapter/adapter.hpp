// PEFT's LoRA adapters.
#pragma once

#include <string_view>

#include "formats/checkpoint.hpp"
#include "pestle/common.hpp"

namespace pestle {

inline constexpr std::string_view adapter_config_name = "adapter_config.json";
inline constexpr std::string_view adapter_weights_name = "adapter_model.safetensors";

/// Replaces the tensors that the adapter has whole, and gives those that it has factors for an `update`. No
/// values are read. `adapter` is a folder or a Hub id, or empty for none.
void apply_adapter(TensorMap& tensors, std::string_view adapter, const Observer& observer);

}  // namespace pestle
