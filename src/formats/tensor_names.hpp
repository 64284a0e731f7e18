// Some checkpoints were published with other names for their tensors than transformers now has in memory, and
// an adapter may use either.
#pragma once

#include <string>
#include <string_view>

#include "formats/checkpoint.hpp"

namespace pestle {

/// The one name by which models and adapters look for a tensor.
std::string standard_name(std::string_view name);

/// Gives every tensor that name, and every expert tensors of its own.
void standardize_names(TensorMap& tensors);

}  // namespace pestle
