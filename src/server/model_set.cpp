#include "server/model_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "requests/encoding.hpp"
#include "server/kind_words.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

/// Ollama's clients add it to a name that has no tag.
constexpr std::string_view latest_tag = ":latest";

std::vector<ModelCard> cards_for(std::span<const ServedModel> models) {
  std::vector<ModelCard> cards;
  for (const ServedModel& served : models)
    cards.emplace_back(ModelCard{.name = served.name, .kind = served.kind})
        .describe_files(served.info.folder);
  return cards;
}

const ModelCard* find_card(std::span<const ModelCard> cards, std::string_view name) {
  const auto found = std::ranges::find_if(cards, [&](const ModelCard& card) {
    return card.name == name || std::ranges::count(card.aliases, name) > 0;
  });
  return found == cards.end() ? nullptr : &*found;
}

Refusal unknown_model(std::span<const ModelCard> named, bool offers_downloads, std::string_view name) {
  std::string names;
  for (const ModelCard& card : named) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", card.name);
  if (offers_downloads) {
    names += fmt::format("{}the downloaded models that /v1/models lists, and `pestle pull` downloads others",
                         names.empty() ? "" : ", and ");
  }
  return {404, fmt::format("the model '{}' does not exist; this server has {}", name, names),
          "model_not_found", "model"};
}

Refusal wrong_kind(std::span<const ModelCard> cards, std::string_view name, ModelKind kind, ModelKind wanted,
                   std::string_view route) {
  const auto fit = std::ranges::find(cards, wanted, &ModelCard::kind);
  return {400,
          fmt::format("{} needs {}, {}; '{}' is {}, for {}", route, words_for(wanted).description,
                      fit == cards.end() ? "which this server lacks" : fmt::format("such as '{}'", fit->name),
                      name, words_for(kind).description, words_for(kind).routes),
          "wrong_model_kind", "model"};
}

}  // namespace

ModelSet::ModelSet(std::span<const ServedModel> pinned) : ModelSet(cards_for(pinned), pinned, nullptr) {}

ModelSet::ModelSet(std::vector<ModelCard> named, std::span<const ServedModel> pinned, ModelSwapper* swapper)
    : named_(std::move(named)), pinned_(pinned), swapper_(swapper) {}

Lease ModelSet::lease(const Exchange& exchange, std::string_view name, std::optional<ModelKind> kind) {
  const auto require_kind = [&](const auto& model) {
    if (kind && !can_serve(model.kind, *kind))
      throw wrong_kind(list(), model.name, model.kind, *kind, exchange.path());
  };
  Lease lease = swapper_ == nullptr ? nullptr : swapper_->awaited_by(exchange);
  if (!lease) {
    ModelCard card = choose(name, kind);
    require_kind(card);
    if (const ServedModel* pinned = pinned_named(card.name)) return {Lease(), pinned};
    lease = swapper_->try_lease(card.name);
    if (!lease) throw NotLoaded{std::move(card)};
  }
  require_kind(*lease);  // Its files may have changed since its card was made.
  return lease;
}

void ModelSet::keep_for(std::string_view name, double seconds) {
  const ModelCard card = choose(name, ModelKind::decoder);
  if (swapper_ != nullptr) swapper_->keep_for(card.name, seconds);
}

std::vector<ModelCard> ModelSet::list() const {
  std::vector<ModelCard> cards = named_;
  if (swapper_ != nullptr) {
    // A loaded model goes on working when its files are removed.
    for (const std::vector<ModelCard>& others : {swapper_->store().list_downloads(), swapper_->cards()}) {
      for (const ModelCard& card : others) {
        if (find_card(cards, card.name) == nullptr) cards.push_back(card);
      }
    }
  }
  for (ModelCard& card : cards) card = with_state(std::move(card));
  return cards;
}

ModelCard ModelSet::find(std::string_view name, std::optional<ModelKind> preferred) const {
  return with_state(choose(name, preferred));
}

std::optional<ModelCard> ModelSet::card_named(std::string_view name) const {
  if (const ModelCard* card = find_card(named_, name)) return *card;
  if (!offers_downloads()) return std::nullopt;
  if (std::optional<ModelCard> loaded = swapper_->card_of(name)) return loaded;
  std::optional<ModelCard> download = swapper_->store().find_download(name);
  // The operator's name hides a download under all of its spellings.
  if (const ModelCard* card = download ? find_card(named_, download->name) : nullptr) return *card;
  return download;
}

ModelCard ModelSet::choose(std::string_view name, std::optional<ModelKind> preferred) const {
  if (name.empty()) {
    if (named_.empty()) {
      throw Refusal(400, "model is required, since this server has no default; /v1/models lists the choices",
                    "missing_required_parameter", "model");
    }
    auto first = std::ranges::find(named_, preferred, &ModelCard::kind);
    if (first == named_.end() && preferred == ModelKind::classifier)
      first = std::ranges::find(named_, ModelKind::token_classifier, &ModelCard::kind);
    return first == named_.end() ? named_.front() : *first;
  }
  std::optional<ModelCard> card;
  // To the Hub the tag means a GGUF file, but the model that has the name as it is listed comes first.
  if (name.ends_with(latest_tag) && find_card(named_, name) == nullptr)
    card = card_named(name.substr(0, name.size() - latest_tag.size()));
  if (!card) card = card_named(name);
  if (!card) throw unknown_model(named_, offers_downloads(), name);
  return *std::move(card);
}

ModelCard ModelSet::with_state(ModelCard card) const {
  if (const ServedModel* pinned = pinned_named(card.name)) {
    card.describe_loaded(*pinned);
    return card;
  }
  return swapper_->card_of(card.name).value_or(std::move(card));
}

const ServedModel* ModelSet::pinned_named(std::string_view name) const {
  const auto found = std::ranges::find(pinned_, name, &ServedModel::name);
  return found == pinned_.end() ? nullptr : &*found;
}

std::vector<Lease> ModelSet::loaded() const {
  std::vector<Lease> models = swapper_ == nullptr ? std::vector<Lease>() : swapper_->loaded();
  for (const ServedModel& served : pinned_) models.emplace_back(Lease(), &served);
  return models;
}

std::string ModelSet::without_paths(std::string message) const {
  for (const Lease& served : loaded()) {
    message = without_folder(std::move(message), served->info.folder);
    message = without_folder(std::move(message), served->chat_template.parent_path());
  }
  return message;
}

}  // namespace pestle::server
