// llama.cpp keeps a model's vision tower in a second file, with `mmproj` in its name.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::gguf {

/// Those of `names` that are towers, the likeliest to be this model's first: by what the name says of the
/// model, and then of the type.
std::vector<std::string> rank_tower_files(std::string_view model_name, std::vector<std::string> names);

/// Whether the model is of a family that may have one.
bool may_have_tower(const std::filesystem::path& model);

/// The likeliest one beside the model that is made for its family and its width.
std::optional<std::filesystem::path> find_tower_file(const std::filesystem::path& model);

}  // namespace pestle::gguf
