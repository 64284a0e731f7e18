#include "compiler/cache_layout.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/error.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops/attention.hpp"
#include "ir/signature.hpp"

namespace pestle::compiler {
namespace {

/// Each step lists the frames of its states.
constexpr std::int64_t most_state_groups = 256;
/// Checkpoints at regular places take no more than this for each page, or else twice the pages' memory.
constexpr std::int64_t checkpoint_bytes_per_page = 1 << 20;

const ir::AttentionOptions& options_of(const ir::Value& node) { return node->get<ir::AttentionOptions>(); }

/// Puts blocks in one frame after another.
struct BlockPlacer {
  device::Blocks place(std::int64_t count, std::int64_t values) {
    const std::int64_t bytes = values * std::int64_t{sizeof(float)};
    const std::int64_t per_frame = frame_bytes / bytes;
    const std::int64_t first =
        std::max<std::int64_t>(frames - 1, 0) * per_frame + std::min(ceil_div(last_bytes, bytes), per_frame);
    frames = ceil_div(first + count, per_frame);
    last_bytes = (first + count - (frames - 1) * per_frame) * bytes;
    return {first, bytes, per_frame};
  }

  std::int64_t frame_bytes;
  std::int64_t frames = 0;
  std::int64_t last_bytes = 0;  ///< Of the last frame.
};

/// The operations of a graph that keep something. Their order does not depend on the kernels', so that a
/// model's plans can share memory.
struct Keepers {
  explicit Keepers(const ir::Value& graph) {
    for (const ir::Value& node : ir::Signature(graph).states) {
      if (node->op == ir::Op::attention && options_of(node).causal) {
        std::vector<ir::Value>& alike = options_of(node).window == 0 ? lasting : windowed;
        if (std::ranges::none_of(alike, [&](const ir::Value& other) { return share_a_cache(*node, *other); }))
          alike.push_back(node);
      }
      if (node->op == ir::Op::keep_source) lasting.push_back(node);
      const ir::Descriptor& operation = descriptor(node->op);
      if (operation.state == nullptr) continue;
      const ir::StateShape shape = operation.state(*node);
      if (!states.emplace(std::pair(operation.layer(*node), node->op), shape).second)
        fail("two operations use the state of layer {}", operation.layer(*node));
      state_bytes += shape.blocks * shape.values * std::int64_t{sizeof(float)};
      largest_block = std::max({largest_block, shape.values, device::journal_tokens * shape.token_values});
    }
    for (auto* alike : {&lasting, &windowed})
      std::ranges::sort(*alike, {}, [](const ir::Value& node) { return options_of(node).layer; });
  }

  std::vector<ir::Value> lasting;
  std::vector<ir::Value> windowed;
  std::map<std::pair<int, ir::Op>, ir::StateShape> states;
  std::int64_t state_bytes = 0;
  std::int64_t largest_block = 0;  ///< In values.
};

/// Its frames are the smallest that hold a group of layers, a block, and a share of the state.
CacheLayout place_pages(const Keepers& keepers, const PageShape& shape, const device::Device& device,
                        device::CacheType type) {
  CacheLayout layout{std::max(keepers.largest_block * std::int64_t{sizeof(float)},
                              round_up(keepers.state_bytes / most_state_groups, 64))};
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
  place(keepers.lasting, 0, shape.lasting_groups);
  place(keepers.windowed, shape.lasting_groups, shape.window_groups);
  return layout;
}

/// Returns how many frames a state and a journal take.
std::pair<std::int64_t, std::int64_t> place_states(const Keepers& keepers, CacheLayout& layout) {
  BlockPlacer states{layout.frame_bytes};
  BlockPlacer journals{layout.frame_bytes};
  for (const auto& [key, shape] : keepers.states) {
    layout.states[key] = {states.place(shape.blocks, shape.values),
                          journals.place(shape.blocks, device::journal_tokens * shape.token_values),
                          layout.frame_bytes};
  }
  return {states.frames, journals.frames};
}

}  // namespace

PageShape page_shape_for(std::span<const ir::Value> graphs, const device::Device& device,
                         device::CacheType type) {
  const std::vector<Keepers> all(graphs.begin(), graphs.end());
  PageShape shape{0, 0, 0};
  std::int64_t state_bytes = 0;
  for (const Keepers& own : all) {
    shape.lasting_groups = std::max(shape.lasting_groups, std::ssize(own.lasting));
    shape.window_groups = std::max(shape.window_groups, std::ssize(own.windowed));
    for (const ir::Value& node : own.windowed) shape.window = std::max(shape.window, options_of(node).window);
    state_bytes = std::max(state_bytes, own.state_bytes);
  }
  if (shape.groups() == 0) shape = {};
  const auto frame_bytes = [&] {
    std::int64_t most = 0;
    for (const Keepers& own : all) most = std::max(most, place_pages(own, shape, device, type).frame_bytes);
    return most;
  };
  // A state takes whole frames, so beside a small one each layer has a frame to itself.
  const std::int64_t group_layers = std::gcd(shape.lasting_groups, shape.window_groups);
  if (state_bytes == 0 || state_bytes > 4 * group_layers * frame_bytes()) {
    shape.lasting_groups /= group_layers;
    shape.window_groups /= group_layers;
  }
  if (state_bytes == 0) return shape;
  CacheLayout layout{frame_bytes()};
  for (const Keepers& own : all) {
    const auto [states, journals] = place_states(own, layout);
    shape.state_groups = std::max(shape.state_groups, states);
    shape.journal_groups = std::max(shape.journal_groups, journals);
  }
  shape.checkpoint_interval =
      ceil_div(state_bytes, std::max(checkpoint_bytes_per_page, 2 * shape.groups() * layout.frame_bytes));
  return shape;
}

CacheLayout lay_out_cache(const ir::Value& graph, const PageShape& shape, const device::Device& device,
                          device::CacheType type) {
  const Keepers keepers(graph);
  CacheLayout layout = place_pages(keepers, shape, device, type);
  // A rank may have more of the state than of the keys and values.
  for (;; layout.frame_bytes = round_up(layout.frame_bytes + layout.frame_bytes / 32 + 1, 64)) {
    const auto [states, journals] = place_states(keepers, layout);
    if (states <= shape.state_groups && journals <= shape.journal_groups) break;
  }
  for (auto& [layer, cache] : layout.layers) cache.frame_bytes = layout.frame_bytes;
  return layout;
}

}  // namespace pestle::compiler
