#pragma once

#include "base/file.hpp"
#include "formats/checkpoint.hpp"
#include "pestle/common.hpp"

namespace pestle {

/// Writes the tensors' types, shapes and bytes, in the order of their names. The pages of any that are mapped
/// are released as it goes.
void write_safetensors(const File& file, const TensorMap& tensors, const Observer& observer = {});

}  // namespace pestle
