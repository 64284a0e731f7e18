// A GGUF file, read as the checkpoint that it was made from. Its path stands wherever a model's folder does.
#pragma once

#include <filesystem>
#include <string>

#include "formats/checkpoint.hpp"

namespace pestle::gguf {

/// Whether the model is a file, which can only be of this kind.
bool is_model_file(const std::filesystem::path& model);

/// The text of a config.json, which also has the settings of generation_config.json. If the model embeds
/// texts, `pooling` is the config of sentence-transformers' module of that name.
std::string config_text(const std::filesystem::path& model);

TensorMap read_tensors(const std::filesystem::path& model);

}  // namespace pestle::gguf
