// The pieces that towers share.
#pragma once

#include <cstdint>
#include <string_view>

#include "models/layers/blocks.hpp"

namespace pestle::models {

/// Every patch of a tile sees every other. `heads_key` must divide `width`.
ir::AttentionOptions read_tile_attention(const Config& config, std::string_view heads_key,
                                         std::int64_t fallback, std::int64_t width);

/// `count` angles for each patch: its place along one axis, times ever lower frequencies.
Value axis_angles(const Value& places, std::int64_t count, const Config& config, double usual_theta);

/// The mean of a block's patches, which lie side by side with so many columns each.
Value block_mean(const Value& block, std::int64_t columns);

std::int64_t read_text_width(const Config& config, std::int64_t fallback);

}  // namespace pestle::models
