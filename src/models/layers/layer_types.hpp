// What mixes the tokens in each layer of a model whose layers differ.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/config.hpp"

namespace pestle::models {

/// As transformers names them. Its `linear_attention` is any recurrence, such as Mamba 2 or the delta rule.
enum class LayerType : std::uint8_t { full_attention, sliding_attention, conv, linear_attention };

/// From the list at `key`, which may name only the `supported` types. If there is none, `usual` decides.
std::vector<LayerType> read_layer_types(const Config& config, int layers,
                                        std::initializer_list<LayerType> supported,
                                        FunctionRef<LayerType(int layer)> usual,
                                        std::string_view key = "layer_types");

}  // namespace pestle::models
