// What `LoadOptions` and the environment ask of the compiler.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "device/device.hpp"
#include "pestle/model.hpp"

namespace pestle {

/// 0 if the weights are not quantized.
int weight_bits(const LoadOptions& options);

/// What the options come to for a model that is stored with so many bits, if it is: `quant` can only make it
/// narrower, and its keys and values are those of any quantized model.
LoadOptions for_stored_bits(LoadOptions options, std::optional<int> bits);
/// The same for a model that another tool has quantized, whose codes are used as they are. `--quant` is for
/// the matrices that are still floats, and a GGUF file has none that matter.
LoadOptions for_fixed_codes(LoadOptions options, const std::filesystem::path& model);

/// What `auto` stands for, or else `options.kv`.
std::string kv_name(const LoadOptions& options);

device::CacheType cache_type(const LoadOptions& options);
std::string_view name_of(device::CacheType type);

/// Those that say how to compile.
void validate(const LoadOptions& options);

/// Whether `PESTLE_WITHOUT` names it.
bool is_left_out(std::string_view part);

}  // namespace pestle
