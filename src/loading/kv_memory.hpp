// How much memory keys and values may take, for one model or for several together.
#pragma once

#include <cstdint>
#include <string_view>

#include "device/device.hpp"
#include "pestle/model.hpp"

namespace pestle {

struct KvMemory {
  std::int64_t bytes = 0;
  bool is_chosen = false;  ///< By `LoadOptions::kv_memory`, and not from the memory that is free.
};

/// Beside `fixed_bytes` of weights and working memory. `sharers` is how many ranks have the same memory.
KvMemory find_kv_memory(const device::Device& device, std::int64_t fixed_bytes, int sharers,
                        const LoadOptions& options);

/// The weights and working memory that a model of any kind will take, its draft's included.
std::int64_t fixed_bytes_to_load(std::string_view model, const LoadOptions& options);

}  // namespace pestle
