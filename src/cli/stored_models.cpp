#include "cli/stored_models.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "cli/loaded_models.hpp"
#include "cli/model_memory.hpp"
#include "formats/hub/settings.hpp"
#include "formats/paths.hpp"
#include "loading/prefix_cache.hpp"

namespace pestle::cli {
namespace {

/// The span in which a model's files are read for a request.
class RequestedWork {
 public:
  explicit RequestedWork(std::atomic<bool>& is_loading) : is_loading_(is_loading) { is_loading_ = true; }
  RequestedWork(const RequestedWork&) = delete;
  RequestedWork& operator=(const RequestedWork&) = delete;
  ~RequestedWork() { is_loading_ = false; }

 private:
  std::atomic<bool>& is_loading_;
  hub::StayOffline offline_;
};

}  // namespace

void check_template_exists(const ModelFlags& flags) {
  if (!flags.chat_template.empty() && !is_listed(flags.chat_template))
    fail("--chat-template: there is no file {}", flags.chat_template.string());
}

std::vector<server::ModelCard> describe_named(std::span<const ModelToServe> models) {
  std::vector<server::ModelCard> cards;
  for (const ModelToServe& model : models) {
    server::ModelCard card{.name = model.name, .aliases = model.aliases, .kind = model.kind};
    card.describe_files(model.path);
    if (!model.is_pinned) {
      blaming_place(model.place, [&] {
        check_prefix_cache(model.flags.load);
        check_template_exists(model.flags.load);
      });
      card.describe_compiled(footprint_of(model).info);
    }
    cards.push_back(std::move(card));
  }
  return cards;
}

int StoredModels::max_waiting(const server::ModelCard& model) const {
  const ModelToServe* named = find_named(model);
  return (named == nullptr ? command_.service : named->flags.service).max_queued;
}

server::LoadPlan StoredModels::plan(const server::ModelCard& card, const std::atomic<bool>& cancel) const {
  const RequestedWork measuring(is_loading_);
  const ModelToServe* named = find_named(card);
  ModelToServe model = named == nullptr ? with_server_flags(card) : *named;
  ModelFlags& load = model.flags.load;
  load.observer = {.on_warning = load.observer.on_warning, .cancel = &cancel};
  // One --context cannot suit whatever has been downloaded, so for those it is only a limit.
  const std::optional<int> limit =
      named == nullptr ? std::exchange(load.context, std::nullopt) : std::nullopt;
  Footprint footprint = footprint_of(model);
  if (limit && *limit < footprint.info.context) load.context = footprint.info.context = *limit;
  const std::int64_t bytes = reserve_memory(model, footprint, budget_.bytes,
                                            budget_.bytes - budget_.pinned_bytes - footprint.fixed_bytes);
  return {bytes, model.flags.unload_after.value_or(ServingFlags::usual_unload_after), [this, model] {
            const RequestedWork loading(is_loading_);
            return start_model(model);
          }};
}

std::vector<server::ModelCard> StoredModels::list_downloads() const {
  return offers_downloads() ? downloads_.list() : std::vector<server::ModelCard>();
}

std::optional<server::ModelCard> StoredModels::find_download(std::string_view name) const {
  return offers_downloads() ? downloads_.find(name) : std::nullopt;
}

const ModelToServe* StoredModels::find_named(const server::ModelCard& card) const {
  const auto found = std::ranges::find(command_.served, card.name, &ModelToServe::name);
  return found == command_.served.end() ? nullptr : &*found;
}

ModelToServe StoredModels::with_server_flags(const server::ModelCard& download) const {
  ModelToServe model{.source = download.path,
                     .name = download.name,
                     .flags = command_.for_each_model(),
                     .is_pinned = false,
                     .path = download.path,
                     .kind = download.kind};
  model.fit_flags_to_kind(/*is_beside_decoder=*/true);
  return model;
}

}  // namespace pestle::cli
