#include "api/c/arguments.hpp"
#include "api/c/handles.hpp"
#include "api/c/status.hpp"
#include "api/shared_model.hpp"
#include "base/error.hpp"
#include "pestle/quantize.hpp"

using namespace pestle;
using namespace pestle::c;

namespace {

static_assert(PESTLE_DECODER == static_cast<int>(ModelKind::decoder) &&
              PESTLE_EMBEDDER == static_cast<int>(ModelKind::embedder) &&
              PESTLE_RERANKER == static_cast<int>(ModelKind::reranker) &&
              PESTLE_TRANSCRIBER == static_cast<int>(ModelKind::transcriber) &&
              PESTLE_CLASSIFIER == static_cast<int>(ModelKind::classifier) &&
              PESTLE_TOKEN_CLASSIFIER == static_cast<int>(ModelKind::token_classifier));

constexpr pestle_load_options load_defaults{.kv_memory = PESTLE_DEFAULT,
                                            .context = PESTLE_DEFAULT,
                                            .threads = PESTLE_DEFAULT,
                                            .batch_tokens = PESTLE_DEFAULT,
                                            .prefix_cache_size = PESTLE_DEFAULT};

Observer observer_for(const pestle_load_options& given) {
  const Object<pestle_cancel> cancel = find_if_given(given.cancel);
  // What is loaded keeps its observer, which must then keep the flag that it points to.
  const auto warn = [cancel, hear = given.on_warning, user = given.user](std::string_view message) {
    if (hear != nullptr) hear(user, std::string(message).c_str());
  };
  const auto report = [hear = given.on_progress, user = given.user](const Progress& progress) {
    if (hear != nullptr)
      hear(user, std::string(progress.task).c_str(), progress.done_bytes, progress.total_bytes);
  };
  return {.on_warning = warn, .on_progress = report, .cancel = cancel.get()};
}

std::optional<std::uint64_t> read_bytes(std::int64_t given, std::string_view name) {
  if (given == PESTLE_DEFAULT) return std::nullopt;
  if (given < 1) reject_argument("{} must be 1 byte or more, not {}", name, given);
  return given;
}

LoadOptions read_load_options(const pestle_load_options* options) {
  const pestle_load_options given = read_options(options, load_defaults);
  LoadOptions load{.context = unless_default(given.context),
                   .threads = unless_default(given.threads),
                   .observer = observer_for(given)};
  const auto set = [](auto& option, const char* text) {
    if (text != nullptr) option = text;
  };
  set(load.quant, given.quant);
  set(load.kv, given.kv);
  set(load.device, given.device);
  set(load.isa, given.isa);
  set(load.draft, given.draft);
  set(load.lora, given.lora);
  set(load.chat_template, given.chat_template);
  set(load.prefix_cache, given.prefix_cache);
  load.batch_tokens = unless_default(given.batch_tokens).value_or(load.batch_tokens);
  load.kv_memory = read_bytes(given.kv_memory, "kv_memory");
  load.prefix_cache_size = read_bytes(given.prefix_cache_size, "prefix_cache_size");
  load.observer.throw_if_cancelled();
  return load;
}

}  // namespace

pestle_status pestle_load_options_init(pestle_load_options* options, size_t size) {
  return status_of([&] { write_defaults(load_defaults, options, size); });
}

pestle_status pestle_model_load(const char* name, const pestle_load_options* options, pestle_model** model) {
  return status_of([&] {
    pestle_model*& result = output(model, "model");
    result =
        issue<pestle_model>(std::make_shared<SharedModel>(text_at(name, "name"), read_load_options(options)));
  });
}

pestle_status pestle_model_free(pestle_model* model) {
  return status_of([&] { withdraw(model); });
}

pestle_status pestle_model_get_info(pestle_model* model, pestle_model_info* info, size_t size) {
  return status_of([&] {
    const auto found = find(model);
    const pestle_model_info whole{.family = found->info().family.c_str(),
                                  .parameters = found->info().parameters,
                                  .kind = static_cast<std::int32_t>(found->kind()),
                                  .vocabulary = found->info().vocabulary,
                                  .context = found->info().context,
                                  .dimensions = found->info().dimensions};
    write_struct(whole, info, size, "info");
  });
}

pestle_status pestle_quantize(const char* name, const char* output, const char* calibration,
                              const pestle_load_options* options, pestle_quantize_result* result,
                              size_t size) {
  return status_of([&] {
    write_struct({}, result, size, "result");
    const LoadOptions load = read_load_options(options);
    QuantizeOptions own{.isa = load.isa, .threads = load.threads, .observer = load.observer};
    if (const char* quant = read_options(options, load_defaults).quant) own.quant = quant;
    if (calibration != nullptr) own.calibration = calibration;
    const QuantizeResult done = quantize(text_at(name, "name"), text_at(output, "output"), own);
    write_struct(
        {static_cast<int64_t>(done.file_bytes), static_cast<int64_t>(done.token_bytes), done.kl, done.top1},
        result, size, "result");
  });
}

pestle_status pestle_tokenizer_load(const char* name, const pestle_load_options* options,
                                    pestle_tokenizer** tokenizer) {
  return status_of([&] {
    pestle_tokenizer*& result = output(tokenizer, "tokenizer");
    const TokenizerOptions load{.observer = read_load_options(options).observer};
    result =
        issue<pestle_tokenizer>(std::make_shared<Tokenizer>(Tokenizer::load(text_at(name, "name"), load)));
  });
}

pestle_status pestle_model_get_tokenizer(pestle_model* model, pestle_tokenizer** tokenizer) {
  return status_of([&] {
    pestle_tokenizer*& result = output(tokenizer, "tokenizer");
    result = issue<pestle_tokenizer>(std::make_shared<Tokenizer>(find(model)->tokenizer()));
  });
}

pestle_status pestle_tokenizer_free(pestle_tokenizer* tokenizer) {
  return status_of([&] { withdraw(tokenizer); });
}
