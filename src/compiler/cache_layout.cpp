#include "compiler/cache_layout.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace pestle::compiler {
namespace {

const ir::AttentionOptions& options_of(const ir::Value& node) { return node->get<ir::AttentionOptions>(); }

}  // namespace

PageShape page_shape_for(std::span<const ir::Value> graphs) {
  PageShape most{0, 0, 0};
  for (const ir::Value& graph : graphs) {
    PageShape own{0, 0, 0};
    for (const ir::Value& node : topological_order(graph)) {
      if (node->op != ir::Op::attention) continue;
      ++(options_of(node).window == 0 ? own.lasting_groups : own.window_groups);
      most.window = std::max(most.window, options_of(node).window);
    }
    most.lasting_groups = std::max(most.lasting_groups, own.lasting_groups);
    most.window_groups = std::max(most.window_groups, own.window_groups);
  }
  if (most.groups() == 0) return {};
  const std::int64_t group_layers = std::gcd(most.lasting_groups, most.window_groups);
  return {most.lasting_groups / group_layers, most.window_groups / group_layers, most.window};
}

CacheLayout lay_out_cache(std::vector<ir::Value> layers, const PageShape& shape, const device::Device& device,
                          device::CacheType type) {
  CacheLayout layout;
  const auto place = [&](std::span<const ir::Value> alike, std::int64_t first_group, std::int64_t groups) {
    std::int64_t offset = 0;
    for (std::int64_t i = 0; i < std::ssize(alike); ++i) {
      const std::int64_t group_layers = ceil_div(std::ssize(alike), groups);
      const ir::AttentionOptions& options = options_of(alike[i]);
      if (i % group_layers == 0) offset = 0;
      const device::LayerCache cache{.type = type,
                                     .heads = alike[i]->inputs[1]->shape.columns / options.head_size,
                                     .head_size = options.head_size,
                                     .offset = offset,
                                     .group = first_group + i / group_layers};
      if (!layout.layers.emplace(options.layer, cache).second)
        fail("two attention operations use the cache of layer {}", options.layer);
      offset += device.cache_bytes_per_page(type, cache.heads, cache.head_size);
      layout.frame_bytes = std::max(layout.frame_bytes, offset);
    }
  };
  // Whatever the kernels' order, so that a model's plans can share pages.
  std::ranges::sort(layers, {}, [](const ir::Value& node) { return options_of(node).layer; });
  const auto windowed = std::ranges::stable_partition(
      layers, [&](const ir::Value& node) { return options_of(node).window == 0; });
  place({layers.begin(), windowed.begin()}, 0, shape.lasting_groups);
  place(windowed, shape.lasting_groups, shape.window_groups);
  for (auto& [layer, cache] : layout.layers) cache.frame_bytes = layout.frame_bytes;
  return layout;
}

}  // namespace pestle::compiler
