#pragma once

#include <cstdint>

#include "formats/config.hpp"
#include "ir/node.hpp"

namespace pestle::models {

/// Rotary position embedding, as `rope_theta` with `rope_scaling`, or `rope_parameters`, describes it.
class Rotary {
 public:
  /// `positions` is the config's `max_position_embeddings`.
  Rotary(const Config& config, std::int64_t head_size, std::int64_t positions);

  ir::Value operator()(const ir::Value& heads) const;

  /// How many positions the scaling makes room for; never fewer than the config states.
  std::int64_t reach() const { return reach_; }

 private:
  std::int64_t reach_;
  ir::Value cosines_;
  ir::Value sines_;
};

}  // namespace pestle::models
