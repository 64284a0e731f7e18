// From `model_type` to the family that builds it.
#pragma once

#include "formats/checkpoint.hpp"
#include "formats/config.hpp"
#include "models/encoders/body.hpp"
#include "models/layers/blocks.hpp"
#include "pestle/common.hpp"

namespace pestle::models {

/// Throws unless Pestle can run models of this kind. It needs no weights, so it can spare a download.
void require_supported(const Config& config);

/// Warns of weights that the model leaves unused.
Decoder build_decoder(const Config& config, const TensorMap& tensors, const Observer& observer,
                      bool takes_pictures = false);

bool is_encoder_family(const Config& config);

/// For a config of such a family. The body ends in the family's form of that head.
EncoderBody build_encoder_body(const Config& config, const TensorMap& tensors, const TaskHead& head,
                               const Observer& observer);

void report_leftovers(const TensorMap& tensors, const std::set<std::string>& used, const Observer& observer);

}  // namespace pestle::models
