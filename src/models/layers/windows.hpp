// Which layers attend through a sliding window.
#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/config.hpp"

namespace pestle::models {

/// `sliding_window`, or 0 if it is null.
std::int64_t read_window(const Config& config);

/// For each layer, `window` or 0. `layer_types` decides if the config has it, and otherwise `slides`.
std::vector<std::int64_t> read_layer_windows(const Config& config, int layers, std::int64_t window,
                                             FunctionRef<bool(int layer)> slides);

}  // namespace pestle::models
