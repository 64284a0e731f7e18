#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/sharding.hpp"
#include "pestle/encoder.hpp"
#include "pestle/model.hpp"

namespace pestle {

struct Inspection {
  ModelKind kind = ModelKind::decoder;
  ModelInfo info;
  std::vector<ModelInfo> ranks;  ///< What each would need; empty if the model is not split.
};

/// Downloads no weights, of the model, its adapter or its draft. `split` is any one rank's share.
Inspection inspect_model(std::string_view model, LoadOptions options, std::optional<compiler::Shard> split);

}  // namespace pestle
