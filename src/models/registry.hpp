// From `model_type` to the family that builds it.
#pragma once

#include "formats/checkpoint.hpp"
#include "formats/config.hpp"
#include "models/blocks.hpp"
#include "pestle/common.hpp"

namespace pestle::models {

/// Throws unless Pestle can run models of this kind. It needs no weights, so it can spare a download.
void require_supported(const Config& config);

/// Warns of weights that the model leaves unused. `context` is the one that the user asked for.
Decoder build_decoder(const Config& config, const TensorMap& tensors, const Observer& observer,
                      std::optional<std::int64_t> context = std::nullopt);

}  // namespace pestle::models
