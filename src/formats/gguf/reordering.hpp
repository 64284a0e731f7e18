// Undoes the converter's joining and reordering of rows and columns. No weight is read or copied.
#pragma once

#include "formats/gguf/description.hpp"

namespace pestle::gguf {

/// The tensors keep GGUF's names.
void restore_order(const Description& model, Tensors& tensors);

}  // namespace pestle::gguf
