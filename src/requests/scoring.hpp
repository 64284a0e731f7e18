#pragma once

#include <span>

#include "loading/loaded_model.hpp"

namespace pestle {

/// As `Model::score`. `reference` is what `options.reference` holds.
Score score_tokens(LoadedModel& model, LoadedModel* reference, std::span<const TokenId> ids,
                   const ScoreOptions& options);

}  // namespace pestle
