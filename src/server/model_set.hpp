// The models that requests may name, loaded or not.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/exchange.hpp"
#include "server/model_card.hpp"
#include "server/model_swapper.hpp"
#include "server/served_model.hpp"

namespace pestle::server {

/// Thrown for a model that has yet to load. The route threads catch it, and run the route again from its
/// start when the load has ended, so a route must take its lease before it sends anything. It is no
/// `std::exception`, so that it passes the routes' own handlers.
struct NotLoaded {
  ModelCard model;
};

/// Any thread may call any method, and none waits for a load.
///
/// A name is a model's own or an alias, with or without `:latest` after it. The empty name stands for the
/// first model of the wanted kind. Any other gets a `Refusal` with the status 404.
class ModelSet {
 public:
  /// These stay loaded, and must outlive the set and its leases' use.
  explicit ModelSet(std::span<const ServedModel> pinned);
  /// `named` are all the models that the operator has named, in order. Those that are not pinned come from
  /// `swapper`, which may be null if there are none, and must outlive the set.
  ModelSet(std::vector<ModelCard> named, std::span<const ServedModel> pinned, ModelSwapper* swapper);

  /// For one request, which may lease only one model. Throws `NotLoaded`, or a `Refusal` if the model is
  /// unknown, is not of `kind`, or has failed to load.
  Lease lease(const Exchange& exchange, std::string_view name, std::optional<ModelKind> kind = {});

  /// From now on the model stays loaded for so long after its last lease: 0 unloads it as soon as it has
  /// none, and a negative time keeps it until its memory is needed. It loads nothing, and has no effect on a
  /// model that is pinned or not loaded.
  void keep_for(std::string_view name, double seconds);

  /// These two load nothing, but may look at the disk, so they are not for the socket thread.
  std::vector<ModelCard> list() const;
  ModelCard find(std::string_view name, std::optional<ModelKind> preferred = {}) const;

  /// Those that are loaded now. These leases do not count as use.
  std::vector<Lease> loaded() const;
  /// `message` without the models' folders, for a client.
  std::string without_paths(std::string message) const;

  /// Null if every model is pinned.
  ModelSwapper* swapper() const { return swapper_; }

 private:
  std::optional<ModelCard> card_named(std::string_view name) const;
  ModelCard choose(std::string_view name, std::optional<ModelKind> preferred) const;
  ModelCard with_state(ModelCard card) const;
  const ServedModel* pinned_named(std::string_view name) const;
  bool offers_downloads() const { return swapper_ != nullptr && swapper_->store().offers_downloads(); }

  std::vector<ModelCard> named_;
  std::span<const ServedModel> pinned_;
  ModelSwapper* swapper_;
};

}  // namespace pestle::server
