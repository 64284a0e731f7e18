#include "server/model_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "server/kind_words.hpp"
#include "server/openai/refusal.hpp"

namespace pestle::server {
namespace {

/// Ollama's clients add it to a name that has no tag.
constexpr std::string_view latest_tag = ":latest";

const ModelCard* card_named(std::span<const ModelCard> cards, std::string_view name) {
  for (const ModelCard& card : cards) {
    if (card.name == name || std::ranges::count(card.aliases, name) > 0) return &card;
  }
  return name.ends_with(latest_tag) ? card_named(cards, name.substr(0, name.size() - latest_tag.size()))
                                    : nullptr;
}

Refusal unknown_model(std::span<const ModelCard> cards, std::string_view name) {
  std::string names;
  for (const ModelCard& card : cards) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", card.name);
  return {404, fmt::format("the model '{}' does not exist; this server has {}", name, names),
          "model_not_found", "model"};
}

Refusal wrong_kind(std::span<const ModelCard> cards, const ModelCard& card, ModelKind wanted,
                   std::string_view route) {
  const auto fit = std::ranges::find(cards, wanted, &ModelCard::kind);
  return {400,
          fmt::format("{} needs {}, {}; '{}' is {}, for {}", route, words_for(wanted).description,
                      fit == cards.end() ? "which this server lacks" : fmt::format("such as '{}'", fit->name),
                      card.name, words_for(card.kind).description, words_for(card.kind).routes),
          "wrong_model_kind", "model"};
}

}  // namespace

ModelSet::ModelSet(std::span<const ServedModel> pinned) {
  for (const ServedModel& served : pinned) {
    ModelCard card{.name = served.name, .kind = served.kind};
    card.describe_files(served.info.folder);
    pinned_.push_back({std::move(card), Lease(Lease(), &served)});
  }
}

Lease ModelSet::lease(const Exchange& exchange, std::string_view name, std::optional<ModelKind> kind) {
  const ModelCard card = find(name, kind);
  if (kind && card.kind != kind) throw wrong_kind(list(), card, *kind, exchange.path());
  return std::ranges::find(pinned_, card.name, [](const Pinned& each) { return each.card.name; })->model;
}

void ModelSet::keep_for(std::string_view name, double /*seconds*/) { find(name); }

std::vector<ModelCard> ModelSet::list() const {
  std::vector<ModelCard> cards;
  for (const auto& [card, model] : pinned_) cards.emplace_back(card).describe_loaded(*model);
  return cards;
}

ModelCard ModelSet::find(std::string_view name, std::optional<ModelKind> preferred) const {
  const std::vector<ModelCard> cards = list();
  if (name.empty()) {
    const auto first = std::ranges::find(cards, preferred, &ModelCard::kind);
    return first == cards.end() ? cards.front() : *first;
  }
  if (const ModelCard* card = card_named(cards, name)) return *card;
  throw unknown_model(cards, name);
}

std::vector<Lease> ModelSet::loaded() const {
  std::vector<Lease> models(pinned_.size());
  std::ranges::transform(pinned_, models.begin(), &Pinned::model);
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
