#include "api/tools/inspection.hpp"

#include <memory>
#include <utility>

#include "loading/loaded_encoder.hpp"
#include "loading/loaded_tokenizer.hpp"
#include "loading/model_files.hpp"
#include "loading/prepared_model.hpp"
#include "models/encoders/encoders.hpp"

namespace pestle {
namespace {

void describe_dialect(const text::ChatTemplate& chat_template, Inspection& result) {
  if (!chat_template.exists()) return;
  try {
    const text::Dialect& dialect = chat_template.dialect();
    const text::ReplyForm& form = dialect.form;
    result.sample_call = chat_template.sample_call();
    result.knows_tools = dialect.tools != text::ToolsPlace::nowhere;
    if (form.thinks)
      result.sample_thinking = form.open_thinking.written() + "..." + form.close_thinking.written();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): completion works without a template.
  }
}

}  // namespace

Inspection inspect_model(std::string_view model, LoadOptions options, std::optional<compiler::Shard> split) {
  std::unique_ptr<device::Device> device = open_device(options);
  const ModelOutline outline = outline_model(model, for_supported_models(), options.observer);
  Inspection result{.kind = models::read_kind(outline.folder)};
  ModelOutline adapter;
  if (!options.lora.empty()) {
    adapter = outline_model(options.lora, {.parts = ModelParts::adapter}, options.observer);
    options.lora = adapter.folder;
  }
  if (is_encoder(result.kind)) {
    result.info = compile_encoder(outline.folder, *device, options).model.info;
    result.info.folder = outline.home;
    return result;
  }
  ModelOutline draft;
  if (names_draft_model(options)) {
    draft = outline_model(options.draft, for_supported_models(), options.observer);
    options.draft = draft.folder;
  }
  const PreparedModel prepared(outline.folder, std::move(device), options);
  const TokenizerFolders folders = find_tokenizer_folders(outline.folder, options);
  describe_dialect(text::ChatTemplate::load(folders.chat_template, options.chat_template), result);
  if (outline.is_downloaded() && draft.is_downloaded()) {
    prepared.draft.check_tokens(LoadedTokenizer(folders, {options.chat_template, options.observer}).pipeline);
  }
  result.info = prepared.info();
  result.info.folder = outline.home;
  options.observer.on_warning = nullptr;
  for (; split && split->rank < split->ranks; ++split->rank)
    result.ranks.push_back(compile_model(outline.folder, *prepared.device, options, *split).info);
  return result;
}

ModelInfo inspect(std::string_view model, const LoadOptions& options) {
  return inspect_model(model, options, std::nullopt).info;
}

}  // namespace pestle
