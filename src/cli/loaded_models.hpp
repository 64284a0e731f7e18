// The models of `pestle serve` once they are loaded, each with the thread that runs it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cli/models_to_serve.hpp"
#include "server/served_model.hpp"

namespace pestle::cli {

/// Downloads those that are not cached, and fits each one's flags to its kind. `server` are the server-wide
/// flags. `expects_others` says that models of any kind may join them.
void settle_kinds(std::span<ModelToServe> models, const ModelFlags& server, bool expects_others);

/// The result owns the model. `index` is as for `load_model`.
std::shared_ptr<const server::ServedModel> start_model(const ModelToServe& model, int index = 0);

/// Those of some models that are pinned.
class LoadedModels {
 public:
  explicit LoadedModels(std::span<const ModelToServe> models);

  std::span<const server::ServedModel> served() const { return served_; }

 private:
  std::vector<std::shared_ptr<const server::ServedModel>> owners_;
  std::vector<server::ServedModel> served_;
};

}  // namespace pestle::cli
