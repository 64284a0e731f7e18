// A model that generates, ready to run.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "engine/engine.hpp"
#include "formats/generation_config.hpp"
#include "formats/speech_config.hpp"
#include "loading/loaded_tokenizer.hpp"
#include "loading/source_kind.hpp"
#include "loading/turns.hpp"
#include "pestle/model.hpp"

namespace pestle {
namespace text {
class TokenTable;
}  // namespace text

struct PreparedModel;

struct LoadedModel {
  explicit LoadedModel(LoadedTokenizer loaded) : tokenizer(std::move(loaded)) {}

  LoadedTokenizer tokenizer;
  ModelInfo info;
  /// The weights that a greedy step reads whole, and so not the tables and the screened projection that it
  /// only looks into.
  std::uint64_t streamed_bytes = 0;
  /// How many pages of finished replies a service keeps. Other callers keep only what has been in use at
  /// once.
  std::int64_t prefix_cache_pages = 0;
  GenerationConfig generation;
  SourceKind reads = SourceKind::none;
  std::optional<SpeechConfig> speech;  ///< Only for a model that transcribes.
  std::shared_ptr<device::Device> device;
  std::shared_ptr<LoadedTower> tower;  ///< Null if it takes only text.
  std::unique_ptr<engine::Engine> engine;
  /// Whoever has the turn has the engine, and leaves it idle.
  Turns turns;
  /// Built for the first request that has a grammar.
  mutable std::shared_ptr<const text::TokenTable> token_table;
  mutable std::once_flag token_table_built;
};

/// Without `options.kv_memory`, it plans on at most `kv_share` bytes of keys and values.
std::unique_ptr<LoadedModel> load_decoder(std::string_view model, const LoadOptions& options,
                                          std::optional<std::int64_t> kv_share = {});

/// Reads the tokenizer while `prepare` runs, and then the weights. `followers` is null unless the model is
/// split.
std::unique_ptr<LoadedModel> load_prepared(const std::filesystem::path& folder, const LoadOptions& options,
                                           std::unique_ptr<engine::Followers> followers,
                                           FunctionRef<PreparedModel()> prepare);

}  // namespace pestle
