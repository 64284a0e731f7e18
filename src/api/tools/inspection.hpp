#pragma once

#include <optional>
#include <string>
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
  // As the model writes them. Empty without a chat template, and the second for a model that does not think.
  std::string sample_call;
  std::string sample_thinking;
  bool knows_tools = false;  ///< If not, Pestle describes them in the prompt.
};

/// Downloads no weights, of the model, its adapter or its draft. `split` is any one rank's share.
Inspection inspect_model(std::string_view model, LoadOptions options, std::optional<compiler::Shard> split);

}  // namespace pestle
