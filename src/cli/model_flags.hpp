#pragma once

#include <cstdint>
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
  /// Without `kv_memory`, the model's part of the memory for keys and values, if there are other models.
  std::optional<std::int64_t> kv_share;
};

/// Over all the ranks, if there are any. `index` is the model's place among those that the command loads.
Model load_model(const std::string& source, const ModelFlags& flags, int index = 0);

/// With this rank's threads and GPU, if there are ranks.
LoadOptions local_options(const ModelFlags& flags);

/// For each of `decoders` models that generate text, beside `fixed_bytes` of all the models' weights and
/// working memory: an equal part of one budget for keys and values.
ModelFlags with_kv_divided(ModelFlags flags, std::int64_t fixed_bytes, std::int64_t decoders);

/// The flags of the model that `score --kl` compares with.
ModelFlags unquantized(ModelFlags flags);

/// An encoder is small, and is never split: rank 0 runs it.
LoadOptions for_encoder(const ModelFlags& flags);

}  // namespace pestle::cli
