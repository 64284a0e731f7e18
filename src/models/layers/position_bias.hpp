#pragma once

#include <cstdint>

#include "formats/config.hpp"
#include "models/layers/weights.hpp"

namespace pestle::models {

/// T5's and MPNet's learned bias, as the table that `ir::attention` takes. `w` is the module
/// `relative_attention_bias`. Near distances have a bucket each, and farther ones share ever wider buckets.
/// The config gives `relative_attention_num_buckets` and `relative_attention_max_distance`.
ir::Value bucketed_position_bias(const Config& config, const Weights& w, std::int64_t heads,
                                 bool bidirectional);

}  // namespace pestle::models
