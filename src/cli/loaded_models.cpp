#include "cli/loaded_models.hpp"

#include <algorithm>
#include <utility>

#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "base/stopwatch.hpp"
#include "loading/model_compilation.hpp"
#include "loading/model_files.hpp"
#include "loading/no_room.hpp"
#include "models/encoders/encoders.hpp"
#include "server/encoder_worker.hpp"
#include "server/log.hpp"

namespace pestle::cli {
namespace {

struct RunningDecoder {
  RunningDecoder(const ModelToServe& choice, int index)
      : model(load_model(choice.source, choice.flags.load, index)),
        service(model, choice.flags.service),
        served{.name = choice.name,
               .kind = choice.kind,
               .info = model.info(),
               .tokenizer = model.tokenizer(),
               .model = &model,
               .service = &service,
               .chat_template = choice.flags.load.chat_template,
               .think = choice.flags.think} {}

  Model model;
  Service service;
  server::ServedModel served;
};

struct RunningEncoder {
  explicit RunningEncoder(const ModelToServe& choice)
      : worker(Encoder::load(choice.source, for_encoder(choice.flags.load)), choice.flags.load.batch_tokens,
               choice.flags.service.max_queued),
        served{.name = choice.name,
               .kind = worker.encoder().kind(),
               .info = worker.encoder().info(),
               .tokenizer = worker.encoder().tokenizer(),
               .worker = &worker,
               .takes_token_ids = choice.flags.allow_token_ids,
               .truncates = choice.flags.truncate} {}

  server::EncoderWorker worker;
  server::ServedModel served;
};

template <class Running>
std::shared_ptr<const server::ServedModel> served_by(const std::shared_ptr<Running>& running) {
  return {running, &running->served};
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
  if (parts.empty()) return;
  server::log_info(
      fmt::format("the KV cache may grow to {} in all (--kv-memory): {}", format_bytes(all), parts));
}

}  // namespace

void settle_kinds(std::span<ModelToServe> models, const ModelFlags& server, bool expects_others) {
  for (ModelToServe& model : models) {
    blaming_place(model.place, [&] {
      model.path = find_supported_model(model.source, server.observer);
      model.kind = models::read_kind(model.path);
    });
  }
  const bool has_decoder = expects_others || !std::ranges::all_of(models, is_encoder, &ModelToServe::kind);
  for (const auto& [flag, is_given] : {std::pair("--draft", asks_for_draft(server)),
                                       std::pair("--chat-template", !server.chat_template.empty()),
                                       std::pair("--prefix-cache", !server.prefix_cache.empty())}) {
    if (is_given && !has_decoder) reject_argument("{} needs a model that generates text", flag);
  }
  for (ModelToServe& model : models)
    blaming_place(model.place, [&] { model.fit_flags_to_kind(has_decoder); });
}

std::shared_ptr<const server::ServedModel> start_model(const ModelToServe& model, int index) {
  const Stopwatch loading;
  model.flags.load.observer.throw_if_cancelled();
  auto served = !is_encoder(model.kind) ? served_by(std::make_shared<RunningDecoder>(model, index))
                                        : served_by(std::make_shared<RunningEncoder>(model));
  server::log_info(fmt::format("loaded {} in {:.2f} s: {} of weights, a context of {} tokens", model.name,
                               loading.seconds(), format_bytes(served->info.weight_bytes),
                               served->info.usable_context));
  return served;
}

LoadedModels::LoadedModels(std::span<const ModelToServe> models) {
  for (const ModelToServe& model : models) {
    if (!model.is_pinned) continue;
    blaming_place(model.place, [&] {
      try {
        owners_.push_back(start_model(model, static_cast<int>(owners_.size())));
      } catch (const NoRoom& error) {
        if (models.size() == 1 || !address_space_cap()) throw;
        throw error.with_advice(
            fmt::format("{} models share the cap, so raise it or serve fewer", models.size()));
      }
    });
    served_.push_back(*owners_.back());
  }
  log_kv_memory(served_);
}

}  // namespace pestle::cli
