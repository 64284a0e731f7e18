// An `mmproj` file, read as the part of the checkpoint that it was made from.
#pragma once

#include <filesystem>

#include "formats/checkpoint.hpp"
#include "formats/picture_settings.hpp"

namespace pestle::gguf {

// These take the files' metadata.
bool takes_tower(const Config& model);
bool tower_suits(const Config& tower, const Config& model);

/// What the file does not say is as in the family's published checkpoints.
PictureSettings read_tower_settings(const std::filesystem::path& file);
TensorMap read_tower_tensors(const std::filesystem::path& file);

}  // namespace pestle::gguf
