// One pure function for each family, from its config and weights to its graph.
#pragma once

#include "models/blocks.hpp"

namespace pestle::models {

Decoder gpt2(const Config& config, const Weights& root);
Decoder llama(const Config& config, const Weights& root);

}  // namespace pestle::models
