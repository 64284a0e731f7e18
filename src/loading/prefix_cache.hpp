// What `LoadOptions::prefix_cache` asks for.
#pragma once

#include <memory>
#include <string>

#include "engine/disk/disk_cache.hpp"
#include "loading/model_compilation.hpp"

namespace pestle {

/// Throws if the folder cannot be used. Loading does so too, but may download first.
void check_prefix_cache(const LoadOptions& options);

std::unique_ptr<engine::DiskCache> open_prefix_cache(const CompiledModel& model, const LoadOptions& options);

/// All that the bits of the model's keys, values and states depend on, but for the tokens.
std::string describe_bits(const CompiledModel& model, const device::Device& device);

}  // namespace pestle
