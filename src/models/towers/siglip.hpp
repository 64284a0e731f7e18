// SigLIP (Zhai et al., 2023): a vision transformer for square tiles of one size.
#pragma once

#include <cstdint>

#include "models/towers/tower.hpp"

namespace pestle::models {

class Siglip {
 public:
  /// `vision` has the family's defaults.
  explicit Siglip(Config vision);

  Value operator()(const Weights& module) const;
  static void locate(const Patch& patch, ir::StepInputs& step);

  const Config config;
  const std::int64_t width = config.size("hidden_size");
  const std::int64_t tile_side = read_side(config, "image_size", 224);
  const PatchLayout patch{read_side(config, "patch_size", 16)};
  const std::int64_t patches_across = tile_side / patch.side;
  const float epsilon = read_epsilon(config, "layer_norm_eps", 1e-6);
};

}  // namespace pestle::models
