// Where the models that load on request come from.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "server/model_card.hpp"
#include "server/served_model.hpp"

namespace pestle::server {

/// A model that has been measured, and whose weights have yet to be read.
struct LoadPlan {
  std::int64_t bytes = 0;   ///< The most that it will take, its KV cache included.
  double idle_seconds = 0;  ///< As for `ModelSet::keep_for`.
  /// The result owns the model.
  std::function<std::shared_ptr<const ServedModel>()> load;
};

struct ModelBudget {
  std::int64_t bytes = 0;
  std::int64_t pinned_bytes = 0;  ///< What the models that never unload have of it.
};

/// Any thread may call any method.
class ModelStore {
 public:
  virtual ~ModelStore() = default;

  virtual ModelBudget budget() const = 0;
  /// How many requests may wait for the model to load.
  virtual int max_waiting(const ModelCard& model) const = 0;
  /// This and the plan's `load` are slow, and throw if they fail or `cancel` is set.
  virtual LoadPlan plan(const ModelCard& model, const std::atomic<bool>& cancel) const = 0;

  // The models that a request may name although the operator has not.

  virtual bool offers_downloads() const = 0;
  virtual std::vector<ModelCard> list_downloads() const = 0;
  virtual std::optional<ModelCard> find_download(std::string_view name) const = 0;
};

}  // namespace pestle::server
