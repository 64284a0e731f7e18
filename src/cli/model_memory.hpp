// How the models of one server share its memory.
#pragma once

#include <cstdint>
#include <span>

#include "cli/commands.hpp"
#include "loading/kv_memory.hpp"
#include "server/model_store.hpp"

namespace pestle::cli {

Footprint footprint_of(const ModelToServe& model);

/// Where every model stays loaded: gives an equal part of one budget for keys and values to each that
/// generates text and has no `kv-memory` of its own. `server` are the server-wide flags.
void divide_kv_memory(std::span<ModelToServe> models, const ModelFlags& server);

/// Where models come and go: finds the budget, and sets aside the part of each pinned model.
server::ModelBudget reserve_for_pinned(std::span<ModelToServe> models, const ServeCommand& command);

/// Sets the model's part for keys and values, which by default takes no more than `room`. Returns all that
/// the model may take.
std::int64_t reserve_memory(ModelToServe& model, const Footprint& footprint, std::int64_t budget,
                            std::int64_t room);

}  // namespace pestle::cli
