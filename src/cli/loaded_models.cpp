#include "cli/loaded_models.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "cli/console.hpp"
#include "server/log.hpp"

namespace pestle::cli {
namespace {

LoadOptions for_served_encoder(const ModelFlags& flags, bool is_beside_decoder) {
  LoadOptions load = for_encoder(flags);
  load.draft.clear();
  load.chat_template.clear();
  // There --context is meant for the decoder, and is seldom within an encoder's reach.
  if (is_beside_decoder) load.context.reset();
  // So is --quant q4, which would change an encoder's nearest neighbours to save little memory.
  if (is_beside_decoder && load.quant == "q4") {
    load.quant = "q8";
    server::log_info("--quant q4 is for the models that generate text; an encoder beside them takes q8");
  }
  return load;
}

}  // namespace

LoadedModels::LoadedModels(const ServeCommand& command, std::span<const std::string> names,
                           const ModelFlags& load)
    : command_(command) {
  std::vector<ModelKind> kinds;
  kinds.reserve(names.size());
  for (const std::string& source : command.models) kinds.push_back(kind_of(source, load.observer));
  const auto decoder_count = std::ranges::count(kinds, ModelKind::decoder);
  if (decoder_count == 0 && (!load.draft.empty() || !load.chat_template.empty()))
    reject_argument("{} needs a model that generates text",
                    load.draft.empty() ? "--chat-template" : "--draft");

  ModelFlags each = load;
  if (each.kv_memory && decoder_count > 0) *each.kv_memory /= decoder_count;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Stopwatch loading;
    load.observer.throw_if_cancelled();
    if (kinds[i] == ModelKind::decoder) {
      add_decoder(command.models[i], names[i], each);
    } else {
      add_encoder(command.models[i], names[i], for_served_encoder(each, decoder_count > 0));
    }
    each.lora.clear();  // An adapter fits one model, the first.
    const ModelInfo& info = served_.back().info;
    server::log_info(fmt::format("loaded {} in {:.2f} s: {} of weights, a context of {} tokens", names[i],
                                 loading.seconds(), format_bytes(info.weight_bytes), info.usable_context));
  }
}

void LoadedModels::add_decoder(const std::string& source, const std::string& name, const ModelFlags& load) {
  Model& model = decoders_.emplace_back(load_model(source, load, static_cast<int>(served_.size())));
  served_.push_back({.name = name,
                     .kind = ModelKind::decoder,
                     .info = model.info(),
                     .tokenizer = model.tokenizer(),
                     .model = &model,
                     .service = &services_.emplace_back(model, command_.service),
                     .chat_template = load.chat_template});
}

void LoadedModels::add_encoder(const std::string& source, const std::string& name, const LoadOptions& load) {
  server::EncoderWorker& worker =
      workers_.emplace_back(Encoder::load(source, load), load.batch_tokens, command_.service.max_queued);
  served_.push_back({.name = name,
                     .kind = worker.encoder().kind(),
                     .info = worker.encoder().info(),
                     .tokenizer = worker.encoder().tokenizer(),
                     .worker = &worker,
                     .takes_token_ids = command_.allow_token_ids,
                     .truncates = command_.truncate});
}

}  // namespace pestle::cli
