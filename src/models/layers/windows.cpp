#include "models/layers/windows.hpp"

#include <string>

#include "base/error.hpp"

namespace pestle::models {

std::int64_t read_window(const Config& config) {
  return config.has("sliding_window") ? config.size("sliding_window") : 0;
}

std::vector<std::int64_t> read_layer_windows(const Config& config, int layers, std::int64_t window,
                                             FunctionRef<bool(int layer)> slides) {
  std::vector<std::int64_t> windows;
  const auto types = config.find<std::vector<std::string>>("layer_types");
  if (!types) {
    for (int layer = 0; layer < layers; ++layer) windows.push_back(slides(layer) ? window : 0);
    return windows;
  }
  if (std::ssize(*types) != layers)
    config.reject("layer_types",
                  fmt::format("has {} entries, but there are {} layers", types->size(), layers));
  for (const std::string& type : *types) {
    const bool sliding = type == "sliding_attention";
    if (!sliding && type != "full_attention" && type != "attention") {
      config.reject(
          "layer_types",
          fmt::format("has \"{}\"; supported types are full_attention and sliding_attention", type));
    }
    if (sliding && window == 0)
      config.reject("layer_types", "has \"sliding_attention\", but no sliding_window is in use");
    windows.push_back(sliding ? window : 0);
  }
  return windows;
}

}  // namespace pestle::models
