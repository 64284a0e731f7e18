// Gives GGUF's tensors the names, shapes and values that the checkpoint had.
#pragma once

#include "formats/checkpoint.hpp"
#include "formats/gguf/description.hpp"

namespace pestle::gguf {

/// Throws for a tensor that the family does not have, since it may change the results.
TensorMap checkpoint_tensors(const Description& model, Tensors tensors);

}  // namespace pestle::gguf
