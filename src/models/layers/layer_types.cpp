#include "models/layers/layer_types.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>

namespace pestle::models {
namespace {

/// In the order of `LayerType`.
constexpr auto layer_type_names =
    std::to_array<std::string_view>({"full_attention", "sliding_attention", "conv", "linear_attention"});

std::string_view with_modern_spelling(std::string_view type) {
  if (type == "attention") return "full_attention";
  return type == "mamba" ? "linear_attention" : type;
}

}  // namespace

std::vector<LayerType> read_layer_types(const Config& config, int layers,
                                        std::initializer_list<LayerType> supported,
                                        FunctionRef<LayerType(int layer)> usual, std::string_view key) {
  std::vector<LayerType> types;
  const auto listed = config.find<std::vector<std::string>>(key);
  if (!listed) {
    for (int layer = 0; layer < layers; ++layer) types.push_back(usual(layer));
    return types;
  }
  if (std::ssize(*listed) != layers)
    config.reject(key, fmt::format("has {} entries, but there are {} layers", listed->size(), layers));
  std::vector<std::string_view> names;
  for (const LayerType type : supported) names.push_back(layer_type_names.at(static_cast<std::size_t>(type)));
  for (const std::string& name : *listed) {
    const auto found = std::ranges::find(names, with_modern_spelling(name));
    if (found == names.end())
      config.reject(key, fmt::format("has \"{}\"; supported types are {}", name, fmt::join(names, ", ")));
    types.push_back(supported.begin()[found - names.begin()]);
  }
  return types;
}

}  // namespace pestle::models
