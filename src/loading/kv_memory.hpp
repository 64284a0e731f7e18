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

/// What a model of any kind will take, its draft included.
struct Footprint {
  ModelInfo info;                ///< But for `usable_context`.
  std::int64_t fixed_bytes = 0;  ///< Weights and working memory.
  // Of keys and values; 0 for an encoder.
  std::int64_t page_bytes = 0;
  std::int64_t state_pages = 0;  ///< What the recurrent layers keep of one sequence.

  /// For one sequence of so many tokens.
  std::int64_t kv_bytes(std::int64_t tokens) const;
};

/// Compiles the model, and reads no weights.
Footprint measure_footprint(std::string_view model, const LoadOptions& options);

}  // namespace pestle
