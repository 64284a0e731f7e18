#include "cli/downloaded_models.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <tuple>
#include <utility>

#include "formats/checkpoint.hpp"
#include "loading/model_files.hpp"
#include "models/encoders/encoders.hpp"

namespace pestle::cli {
namespace {

void describe_config(server::ModelCard& card) {
  const Config config = read_model_config(card.path);
  card.family = config.get<std::string>("model_type");
  // An encoder's is in other files.
  if (card.kind != ModelKind::decoder) return;
  const Config text = config.get("text_config", config);
  const char* const key = text.has("n_positions") ? "n_positions" : "max_position_embeddings";
  if (text.has(key)) card.context = static_cast<int>(text.size(key));
}

void describe_tensors(server::ModelCard& card) {
  std::map<std::string, std::int64_t> by_type;
  for (const auto& [name, tensor] : open_checkpoint(card.path)) {
    const std::int64_t count =
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies());
    card.parameters += count;
    by_type[tensor.type_name] += count;
  }
  const auto commonest = std::ranges::max_element(by_type, {}, [](const auto& type) { return type.second; });
  if (commonest != by_type.end()) card.weight_type = commonest->first;
}

/// Returns whether Pestle supports it. One that is damaged is still offered, so that loading can say how.
bool describe_download(server::ModelCard& card) {
  bool is_supported = false;
  try {
    card.kind = models::read_kind(card.path);
    is_supported = true;
    describe_config(card);
    describe_tensors(card);
    return true;
  } catch (const Error&) {
    return is_supported;
  }
}

}  // namespace

std::vector<server::ModelCard> DownloadedModels::list() const {
  std::vector<server::ModelCard> cards;
  for (const hub::DownloadedModel& download : hub::list_downloads(for_supported_models())) {
    if (std::optional<server::ModelCard> card = card_of(download)) cards.push_back(*std::move(card));
  }
  return cards;
}

std::optional<server::ModelCard> DownloadedModels::find(std::string_view name) const {
  const std::optional<hub::DownloadedModel> download = hub::find_download(name, for_supported_models());
  return download ? card_of(*download) : std::nullopt;
}

std::optional<server::ModelCard> DownloadedModels::card_of(const hub::DownloadedModel& download) const {
  const auto files_of = [](const server::ModelCard& card) {
    return std::tie(card.path, card.disk_bytes, card.modified);
  };
  Known model{{.name = download.name}};
  model.card.describe_files(download.path);
  std::unique_lock lock(mutex_);
  if (files_of(known_[download.name].card) != files_of(model.card)) {
    lock.unlock();
    model.is_supported = describe_download(model.card);
    lock.lock();
    known_[download.name] = std::move(model);
  }
  const Known& known = known_[download.name];
  return known.is_supported ? std::optional(known.card) : std::nullopt;
}

}  // namespace pestle::cli
