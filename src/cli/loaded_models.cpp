#include "cli/loaded_models.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "base/stopwatch.hpp"
#include "cli/console.hpp"
#include "loading/kv_memory.hpp"
#include "loading/model_files.hpp"
#include "loading/no_room.hpp"
#include "server/log.hpp"

namespace pestle::cli {
namespace {

LoadOptions for_served_encoder(const ModelFlags& flags, bool is_beside_decoder) {
  LoadOptions load = for_encoder(flags);
  load.draft = "none";
  load.chat_template.clear();
  // There --context is meant for the decoder, and is seldom within an encoder's reach.
  if (is_beside_decoder) load.context.reset();
  // So is --quant q4, which would change an encoder's nearest neighbours to save little memory.
  if (is_beside_decoder && load.quant == "q4") load.quant = "q8";
  return load;
}

std::int64_t fixed_bytes_of_all(std::span<const std::string> sources, std::span<const ModelKind> kinds,
                                ModelFlags flags) {
  // Loading them gives the same warnings.
  flags.observer.on_warning = nullptr;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    flags.observer.throw_if_cancelled();
    bytes += fixed_bytes_to_load(
        sources[i], kinds[i] == ModelKind::decoder ? local_options(flags) : for_served_encoder(flags, true));
    flags.lora.clear();
  }
  return bytes;
}

void log_kv_memory(std::span<const server::ServedModel> models) {
  std::uint64_t all = 0;
  std::string parts;
  for (const server::ServedModel& model : models) {
    if (model.service == nullptr) continue;
    const std::uint64_t tokens = model.service->stats().pages * device::page_tokens;
    all += tokens * model.info.kv_bytes_per_token;
    parts += fmt::format("{}{} tokens for {}", parts.empty() ? "" : ", ", tokens, model.name);
  }
  server::log_info(
      fmt::format("the KV cache may grow to {} in all (--kv-memory): {}", format_bytes(all), parts));
}

}  // namespace

LoadedModels::LoadedModels(const ServeCommand& command, std::span<const std::string> names,
                           const ModelFlags& load)
    : command_(command) {
  std::vector<ModelKind> kinds;
  kinds.reserve(names.size());
  for (const std::string& source : command.models) kinds.push_back(kind_of(source, load.observer));
  const auto decoder_count = std::ranges::count(kinds, ModelKind::decoder);
  if (decoder_count == 0 && (asks_for_draft(load) || !load.chat_template.empty()))
    reject_argument("{} needs a model that generates text",
                    asks_for_draft(load) ? "--draft" : "--chat-template");

  ModelFlags each = load;
  // A model on its own finds its budget as it loads, which is quicker.
  if (decoder_count > 0 && names.size() > 1)
    each = with_kv_divided(load, fixed_bytes_of_all(command.models, kinds, load), decoder_count);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Stopwatch loading;
    load.observer.throw_if_cancelled();
    try {
      if (kinds[i] == ModelKind::decoder) {
        add_decoder(command.models[i], names[i], each);
      } else {
        const LoadOptions options = for_served_encoder(each, decoder_count > 0);
        if (options.quant != each.quant)
          server::log_info(
              "--quant q4 is for the models that generate text; an encoder beside them takes q8");
        add_encoder(command.models[i], names[i], options);
      }
    } catch (const NoRoom& error) {
      if (names.size() == 1 || !address_space_cap()) throw;
      throw error.with_advice(
          fmt::format("{} models share the cap, so raise it or serve fewer", names.size()));
    }
    each.lora.clear();  // An adapter fits one model, the first.
    const ModelInfo& info = served_.back().info;
    server::log_info(fmt::format("loaded {} in {:.2f} s: {} of weights, a context of {} tokens", names[i],
                                 loading.seconds(), format_bytes(info.weight_bytes), info.usable_context));
  }
  if (decoder_count > 0) log_kv_memory(served_);
}

void LoadedModels::add_decoder(const std::string& source, const std::string& name, const ModelFlags& load) {
  Model& model = decoders_.emplace_back(load_model(source, load, static_cast<int>(served_.size())));
  served_.push_back({.name = name,
                     .kind = ModelKind::decoder,
                     .info = model.info(),
                     .tokenizer = model.tokenizer(),
                     .model = &model,
                     .service = &services_.emplace_back(model, command_.service),
                     .chat_template = load.chat_template,
                     .think = command_.think});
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
