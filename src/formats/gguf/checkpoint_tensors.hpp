// Gives GGUF's tensors the names, shapes and values that the checkpoint had.
#pragma once

#include "formats/checkpoint.hpp"
#include "formats/gguf/description.hpp"

namespace pestle::gguf {

/// Puts the number in place of the first `*`, if there is one.
std::string with_number(std::string name, std::int64_t number);

StoredTensor as_stored(const Tensor& tensor, bool is_transposed);

/// Throws for a tensor that the family does not have, since it may change the results.
TensorMap checkpoint_tensors(const Description& model, Tensors tensors);

}  // namespace pestle::gguf
