// One safetensors file: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "formats/checkpoint.hpp"

namespace pestle {

/// Maps the file and checks that its tensors cover its data exactly. Reads none of that data.
TensorMap read_safetensors(const std::filesystem::path& path);

/// Where the header ends in a file that starts with these bytes; nothing if they give no valid length.
std::optional<std::uint64_t> safetensors_data_offset(std::string_view start);

}  // namespace pestle
