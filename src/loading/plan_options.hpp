// What `LoadOptions` and the environment ask of the compiler.
#pragma once

#include <string>
#include <string_view>

#include "device/device.hpp"
#include "pestle/model.hpp"

namespace pestle {

/// 0 if the weights are not quantized.
int weight_bits(const LoadOptions& options);

/// What `auto` stands for, or else `options.kv`.
std::string kv_name(const LoadOptions& options);

device::CacheType cache_type(const LoadOptions& options);

/// Those that say how to compile.
void validate(const LoadOptions& options);

/// Whether `PESTLE_WITHOUT` names it.
bool is_left_out(std::string_view part);

}  // namespace pestle
