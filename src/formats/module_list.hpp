// sentence-transformers' modules.json: the steps from a text to its embedding, each with a folder.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.hpp"

namespace pestle {

inline constexpr std::string_view module_list_name = "modules.json";
inline constexpr std::string_view sentence_config_name = "config_sentence_transformers.json";

struct ListedModule {
  /// The bare name of one of sentence-transformers' own classes, such as `Pooling`, or another's whole path.
  std::string type;
  std::string path;  ///< Inside the model's folder; empty for that folder itself.
};

/// Empty if the model has no such list.
std::vector<ListedModule> read_module_list(const std::filesystem::path& folder);

/// The first module's settings. Throws, naming it, at one that could change a result and is not applied.
Config read_transformer_settings(const std::filesystem::path& folder);

/// The files to ask for once `folder` has its list, beyond those that transformers reads.
std::vector<std::string> module_files(const std::filesystem::path& folder);

}  // namespace pestle
