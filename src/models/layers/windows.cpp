#include "models/layers/windows.hpp"

#include "models/layers/layer_types.hpp"

namespace pestle::models {

std::int64_t read_window(const Config& config) {
  return config.has("sliding_window") ? config.size("sliding_window") : 0;
}

std::vector<std::int64_t> read_layer_windows(const Config& config, int layers, std::int64_t window,
                                             FunctionRef<bool(int layer)> slides) {
  using enum LayerType;
  const auto usual = [&](int layer) {
    return slides(layer) && window != 0 ? sliding_attention : full_attention;
  };
  std::vector<std::int64_t> windows;
  for (const LayerType type : read_layer_types(config, layers, {full_attention, sliding_attention}, usual)) {
    const bool sliding = type == sliding_attention;
    if (sliding && window == 0)
      config.reject("layer_types", "has \"sliding_attention\", but no sliding_window is in use");
    windows.push_back(sliding ? window : 0);
  }
  return windows;
}

}  // namespace pestle::models
