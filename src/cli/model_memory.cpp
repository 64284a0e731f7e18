#include "cli/model_memory.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "loading/devices.hpp"

namespace pestle::cli {
namespace {

/// By default a model that shares `--model-memory` reserves keys and values for so many full contexts,
constexpr std::int64_t reserved_contexts = 8;
/// but no more than this part of the budget, or one with a long context would always be alone.
constexpr std::int64_t kv_share_of_budget = 4;

std::int64_t default_budget(ModelFlags load) {
  load.kv_memory.reset();
  return find_kv_memory(*open_device(load), 0, 1, load).bytes;
}

}  // namespace

Footprint footprint_of(const ModelToServe& model) {
  LoadOptions options = local_options(model.flags.load);
  options.observer.throw_if_cancelled();
  options.observer.on_warning = nullptr;  // Loading gives the same warnings.
  Footprint footprint;
  blaming_place(model.place, [&] { footprint = measure_footprint(model.source, options); });
  return footprint;
}

void divide_kv_memory(std::span<ModelToServe> models, const ModelFlags& server) {
  // A model on its own finds its budget as it loads, which is quicker.
  if (models.size() == 1) return;
  std::vector<ModelFlags*> sharers;
  std::int64_t taken = 0;
  for (ModelToServe& model : models) {
    ModelFlags& load = model.flags.load;
    if (model.own_flags.contains("kv-memory")) {
      load.kv_share = load.kv_memory;
      taken += load.kv_share.value_or(0);
    } else if (!is_encoder(model.kind)) {
      sharers.push_back(&load);
    }
  }
  if (sharers.empty()) return;
  for (const ModelToServe& model : models) taken += footprint_of(model).fixed_bytes;
  const ModelFlags each = with_kv_divided(server, taken, std::ssize(sharers));
  for (ModelFlags* load : sharers) {
    load->kv_share = each.kv_share;
    load->kv_memory = each.kv_memory;
  }
}

server::ModelBudget reserve_for_pinned(std::span<ModelToServe> models, const ServeCommand& command) {
  server::ModelBudget budget{command.model_memory ? static_cast<std::int64_t>(*command.model_memory)
                                                  : default_budget(command.load)};
  std::vector<std::pair<ModelToServe*, Footprint>> pinned;
  std::int64_t left = budget.bytes;
  std::int64_t parts = 1;  // One is left for the models that come and go.
  for (ModelToServe& model : models) {
    if (!model.is_pinned) continue;
    left -= pinned.emplace_back(&model, footprint_of(model)).second.fixed_bytes;
    parts += !is_encoder(model.kind) ? 1 : 0;
  }
  for (const auto& [model, footprint] : pinned)
    budget.pinned_bytes += reserve_memory(*model, footprint, budget.bytes, left / parts);
  if (budget.pinned_bytes > budget.bytes) {
    fail("the models that stay loaded need {} of memory, but --model-memory is {}",
         format_bytes(budget.pinned_bytes), format_bytes(budget.bytes));
  }
  return budget;
}

std::int64_t reserve_memory(ModelToServe& model, const Footprint& footprint, std::int64_t budget,
                            std::int64_t room) {
  if (is_encoder(model.kind)) return footprint.fixed_bytes;
  ModelFlags& load = model.flags.load;
  const std::int64_t wanted = reserved_contexts * footprint.kv_bytes(footprint.info.context);
  const std::int64_t usual =
      std::max(std::min({wanted, budget / kv_share_of_budget, room}), footprint.kv_bytes(1));
  load.kv_share = load.kv_memory.value_or(usual);
  return footprint.fixed_bytes + *load.kv_share;
}

}  // namespace pestle::cli
