#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cli/commands.hpp"
#include "cli/downloaded_models.hpp"
#include "server/model_store.hpp"

namespace pestle::cli {

/// The file is read only as a model loads, when its absence would fail a request.
void check_template_exists(const ModelFlags& flags);

/// The card of each model, in order. Those that are not pinned are compiled, and so checked, and what they
/// need is downloaded.
std::vector<server::ModelCard> describe_named(std::span<const ModelToServe> models);

/// The models of `pestle serve` that load on request: those that the operator has named, and with
/// `--on-demand` the downloaded ones.
class StoredModels final : public server::ModelStore {
 public:
  /// It sets `is_loading` while it measures or loads a model. Both arguments must outlive it.
  StoredModels(const ServeCommand& command, server::ModelBudget budget, std::atomic<bool>& is_loading)
      : command_(command), budget_(budget), is_loading_(is_loading) {}

  server::ModelBudget budget() const override { return budget_; }
  int max_waiting(const server::ModelCard& model) const override;
  server::LoadPlan plan(const server::ModelCard& card, const std::atomic<bool>& cancel) const override;

  bool offers_downloads() const override { return command_.on_demand; }
  std::vector<server::ModelCard> list_downloads() const override;
  std::optional<server::ModelCard> find_download(std::string_view name) const override;

 private:
  const ModelToServe* find_named(const server::ModelCard& card) const;
  ModelToServe with_server_flags(const server::ModelCard& download) const;

  const ServeCommand& command_;
  const server::ModelBudget budget_;
  std::atomic<bool>& is_loading_;
  DownloadedModels downloads_;
};

}  // namespace pestle::cli
