// The files that say how a model sees pictures.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "formats/config.hpp"

namespace pestle {

inline constexpr std::string_view preprocessor_config_name = "preprocessor_config.json";
inline constexpr std::string_view processor_config_name = "processor_config.json";

using NamedTokens = std::map<std::string, std::string, std::less<>>;

struct PictureSettings {
  Config model;
  Config processor;
  /// The image processor's: a part of `processor`, or in older checkpoints a file of its own.
  Config images;
  NamedTokens tokens;

  /// The text of a special token, such as `image_token`.
  std::string token(std::string_view key, std::string_view usual) const;
};

PictureSettings read_picture_settings(const std::filesystem::path& folder, const NamedTokens& tokens);

}  // namespace pestle
