#include "compiler/cache_layout.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace pestle::compiler {

CacheLayout lay_out_cache(std::vector<ir::Value> layers, const device::Device& device,
                          device::CacheType type) {
  const auto options_of = [](const ir::Value& node) { return node->get<ir::AttentionOptions>(); };
  CacheLayout layout;
  if (layers.empty()) return layout;

  const std::int64_t windowed = std::ssize(std::ranges::stable_partition(
      layers, [&](const ir::Value& node) { return options_of(node).window == 0; }));
  const std::int64_t group_layers = std::gcd(std::ssize(layers), windowed);
  layout.shape = {(std::ssize(layers) - windowed) / group_layers, windowed / group_layers};

  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < std::ssize(layers); ++i) {
    const ir::AttentionOptions options = options_of(layers[i]);
    if (i % group_layers == 0) offset = 0;
    const device::LayerCache cache{.type = type,
                                   .heads = layers[i]->inputs[1]->shape.columns / options.head_size,
                                   .head_size = options.head_size,
                                   .offset = offset,
                                   .group = i / group_layers};
    if (!layout.layers.emplace(options.layer, cache).second)
      fail("two attention operations use the cache of layer {}", options.layer);
    offset += device.cache_bytes_per_page(type, cache.heads, cache.head_size);
    layout.frame_bytes = std::max(layout.frame_bytes, offset);
    layout.shape.window = std::max(layout.shape.window, options.window);
  }
  for (auto& [layer, cache] : layout.layers) cache.frame_bytes = layout.frame_bytes;
  return layout;
}

}  // namespace pestle::compiler
