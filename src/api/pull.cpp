#include "formats/model_folder.hpp"
#include "models/registry.hpp"
#include "pestle/storage.hpp"

namespace pestle {

std::filesystem::path pull(std::string_view model, const Observer& observer) {
  return find_model_folder(
      model,
      {.update = true, .check_config = models::require_supported, .is_encoder = models::is_encoder_family},
      observer);
}

}  // namespace pestle
