// One safetensors file: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <filesystem>

#include "formats/checkpoint.hpp"

namespace pestle {

/// Maps the file and checks that its tensors cover its data exactly. Reads none of that data.
TensorMap read_safetensors(const std::filesystem::path& path);

}  // namespace pestle
