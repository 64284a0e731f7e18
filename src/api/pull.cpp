#include "api/model_files.hpp"
#include "formats/adapter/base_model.hpp"
#include "formats/model_folder.hpp"
#include "formats/paths.hpp"
#include "formats/weight_files.hpp"
#include "pestle/storage.hpp"

namespace pestle {

std::filesystem::path pull(std::string_view model, const Observer& observer) {
  FetchOptions options = for_supported_models();
  options.update = true;
  std::filesystem::path folder = find_model_folder(model, options, observer);
  // A lone adapter's model is the user's to name.
  if (choose_weights(list_folder(folder))) adapter::find_base_weights(folder, options.update, observer);
  return folder;
}

}  // namespace pestle
