#pragma once

#include <optional>
#include <string>

#include "compiler/sharding.hpp"
#include "pestle/model.hpp"

namespace pestle {
class Team;
}  // namespace pestle

namespace pestle::cli {

/// The flags of every command that loads a model.
struct ModelFlags : LoadOptions {
  std::string command;  ///< Whose they are.
  std::optional<compiler::Split> parallel;
  /// Set if the command runs on several ranks.
  Team* team = nullptr;
};

/// Over all the ranks, if there are any. `index` is the model's place among those that the command loads.
Model load_model(const std::string& source, const ModelFlags& flags, int index = 0);

/// The flags of the model that `score --kl` compares with.
ModelFlags unquantized(ModelFlags flags);

/// An encoder is small, and is never split: rank 0 runs it.
LoadOptions for_encoder(const ModelFlags& flags);

}  // namespace pestle::cli
