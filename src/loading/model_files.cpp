#include "loading/model_files.hpp"

#include "formats/adapter/adapter.hpp"
#include "formats/tokenizer_files.hpp"
#include "models/encoders/encoders.hpp"
#include "models/registry.hpp"
#include "text/chat_template.hpp"

namespace pestle {

FetchOptions for_supported_models() {
  return {.check_config = models::require_supported,
          .check_model = models::read_kind,
          .is_encoder = models::is_encoder_family};
}

bool asks_for_draft(const LoadOptions& options) {
  return !options.draft.empty() && options.draft != "none" && options.draft != "auto";
}

bool names_draft_model(const LoadOptions& options) {
  return asks_for_draft(options) && options.draft != "self" && options.draft != "ngram";
}

TokenizerFolders find_tokenizer_folders(const std::filesystem::path& model, const LoadOptions& options) {
  if (options.lora.empty()) return {model, model};
  // Opening the weights finds the adapter too, and warns of the same.
  Observer quiet = options.observer;
  quiet.on_warning = nullptr;
  const std::filesystem::path adapter = find_adapter(model, options.lora, quiet);
  return {has_tokenizer(adapter) ? adapter : model,
          text::ChatTemplate::load(adapter, {}).exists() ? adapter : model};
}

}  // namespace pestle
