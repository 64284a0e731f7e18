// Safetensors that another tool has quantized. A matrix is then several tensors: its codes, their scales, and
// more.
#pragma once

#include "formats/checkpoint.hpp"

namespace pestle::foreign {

/// Throws if config.json names a method, or a setting of one, that Pestle cannot read.
void require_supported_method(const Config& config);

/// Makes one coded `weight` of each matrix's tensors. No weight is read or copied.
void join_parts(const Config& config, TensorMap& tensors);

}  // namespace pestle::foreign
