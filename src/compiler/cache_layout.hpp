// Where each layer's keys and values go in a page, and its recurrent state in the frames of that.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "device/device.hpp"

namespace pestle::compiler {

/// A page's layers form groups that each take one frame. All frames are alike, so one pool serves any mix of
/// long and short sequences.
struct PageShape {
  /// These come first, and are needed for as long as the sequence lives.
  std::int64_t lasting_groups = 1;
  /// These are needed only by tokens less than `window` further on.
  std::int64_t window_groups = 0;
  std::int64_t window = 0;
  /// The frames of one state of the recurrent layers, and of one sequence's journal.
  std::int64_t state_groups = 0;
  std::int64_t journal_groups = 0;
  /// A copy of the state is kept after every so many pages.
  std::int64_t checkpoint_interval = 1;

  std::int64_t groups() const { return lasting_groups + window_groups; }
};

struct CacheLayout {
  std::int64_t frame_bytes = 0;
  std::map<int, device::LayerCache> layers;
  std::map<std::pair<int, ir::Op>, device::LayerState> states;  ///< By layer and operation.
};

/// One shape for all these graphs, each of which has its own frames.
PageShape page_shape_for(std::span<const ir::Value> graphs, const device::Device& device,
                         device::CacheType type);

/// The shape's groups must have room for the graph's layers.
CacheLayout lay_out_cache(const ir::Value& graph, const PageShape& shape, const device::Device& device,
                          device::CacheType type);

}  // namespace pestle::compiler
