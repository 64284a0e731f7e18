#include "formats/adapter/base_model.hpp"
#include "formats/model_folder.hpp"
#include "loading/model_files.hpp"
#include "pestle/storage.hpp"

namespace pestle {

std::filesystem::path pull(std::string_view model, const Observer& observer) {
  FetchOptions options = for_supported_models();
  options.update = true;
  // A lone adapter is not checked as a model, and its model is the user's to name.
  bool is_model = false;
  options.check_model = [&, check = options.check_model](const std::filesystem::path& folder) {
    check(folder);
    is_model = true;
  };
  std::filesystem::path folder = find_model_folder(model, options, observer);
  if (is_model) adapter::find_base_weights(folder, options.update, observer);
  return folder;
}

}  // namespace pestle
