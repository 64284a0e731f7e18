#include "formats/picture_settings.hpp"

#include "base/error.hpp"
#include "formats/checkpoint.hpp"

namespace pestle {

std::string PictureSettings::token(std::string_view key, std::string_view usual) const {
  const auto found = tokens.find(key);
  return found == tokens.end() ? std::string(usual) : found->second;
}

PictureSettings read_picture_settings(const std::filesystem::path& folder, const NamedTokens& tokens) {
  const Config processor = Config::read_if_present(folder / processor_config_name);
  const Config images =
      processor.get("image_processor", Config::read_if_present(folder / preprocessor_config_name));
  if (images.field_count() == 0) {
    fail("{}: there is no {}, which says how the model's pictures are resized", folder.string(),
         preprocessor_config_name);
  }
  return {read_model_config(folder), processor, images, tokens};
}

}  // namespace pestle
