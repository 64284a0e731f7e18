// What the public Model holds.
#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "engine/engine.hpp"
#include "formats/generation_config.hpp"
#include "loading/tokenizer_state.hpp"
#include "pestle/model.hpp"

namespace pestle {
namespace text {
class TokenTable;
}  // namespace text

struct PreparedModel;

struct Model::State {
  /// Reads the tokenizer while `prepare` runs, and then the weights. `followers` is null unless the model is
  /// split.
  static Model load(const std::filesystem::path& folder, const LoadOptions& options,
                    std::unique_ptr<engine::Followers> followers, FunctionRef<PreparedModel()> prepare);

  State(Tokenizer public_tokenizer, text::Tokenizer pipeline)
      : tokenizer(std::move(public_tokenizer)), text(std::move(pipeline)) {}

  Tokenizer tokenizer;
  text::Tokenizer text;
  ModelInfo info;
  Observer observer;
  /// The weights that a greedy step reads whole, and so not the tables and the screened projection that it
  /// only looks into.
  std::uint64_t streamed_bytes = 0;
  /// How many pages of finished replies a service keeps. Other callers keep only what has been in use at
  /// once.
  std::int64_t prefix_cache_pages = 0;
  GenerationConfig generation;
  std::unique_ptr<device::Device> device;
  std::unique_ptr<engine::Engine> engine;
  /// Built for the first request that has a grammar.
  mutable std::shared_ptr<const text::TokenTable> token_table;
  mutable std::once_flag token_table_built;

  std::vector<Completion> generate(std::span<const std::vector<TokenId>> prompts,
                                   const GenerateOptions& options, const TextCallback& on_text);

  /// One call's sole use of the engine, which it leaves idle however it ends.
  class Turn {
   public:
    explicit Turn(State& state);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    State& state_;
  };

  std::mutex mutex;
  std::atomic<std::thread::id> user_thread;
  std::atomic<pid_t> user_process{::getpid()};
};

[[noreturn]] void fail_on_invalid_logits(std::int64_t position);

}  // namespace pestle
