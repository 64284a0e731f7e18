// Loading a language model, and generating and scoring text with it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"
#include "pestle/speech.hpp"
#include "pestle/tokenizer.hpp"

namespace pestle {

struct LoadOptions {
  std::string device = "auto";  ///< `auto` (the CPU), `cpu`, `cuda[:N]` or `hip[:N]`.
  std::string isa = "auto";     ///< `auto`, `portable`, `avx2`, `avxvnni`, `avx512` or `neon`.
  std::string quant = "none";   ///< `none` (the checkpoint's own values, in fp32 arithmetic), `q8` or `q4`.
  std::string kv = "auto";      ///< `auto` (the narrower the weights, the narrower), `f32`, `f16` or `q8`.
  std::optional<int> context;   ///< By default the model's own.
  std::optional<int> threads;   ///< By default what affinity, cores and the cgroup quota allow.
  int batch_tokens = 512;       ///< The most tokens in one step.
  std::filesystem::path chat_template;
  Observer observer;
  /// What guesses tokens ahead, which changes the speed and never the reply: `auto` (the best that the model
  /// and the memory allow), `ngram` (earlier text), `self` (a 4-bit copy), or a smaller model with the same
  /// tokens. `none` or empty for nothing.
  std::string draft = "auto";
  /// The most bytes for keys and values, the draft's included. By default from the memory that is free.
  std::optional<std::uint64_t> kv_memory;
  /// A PEFT LoRA adapter to merge into the weights, before they are quantized. Empty for none.
  std::string lora;
  /// Models with the same number of threads share them, and take turns a step each, if two could not run side
  /// by side. This makes them do so in any case, so that `threads` bounds them all.
  bool share_threads = false;
  /// Generate machine code for fused operations. Precompiled kernels give the same bits.
  bool jit = true;
  /// A folder in which long prompts' keys and values outlive the model. Empty for none.
  std::filesystem::path prefix_cache;
  std::optional<std::uint64_t> prefix_cache_size;  ///< The most bytes in that folder.
};

/// A sampling option that is left out comes from `generation_config.json`; with none there, decoding is
/// greedy. Setting `temperature`, `top_k`, `top_p` or `min_p` turns sampling on.
struct GenerateOptions {
  std::optional<int> max_tokens;     ///< By default the room left in the context.
  std::optional<float> temperature;  ///< 0 is greedy.
  std::optional<int> top_k;          ///< 0 keeps every token.
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<std::uint64_t> seed;  ///< By default a random one.
  std::vector<std::string> stop;
  bool ignore_eos = false;
  bool kv_cache = true;  ///< False recomputes the whole sequence for each token: the same tokens, slowly.
  /// Set it, from any thread or a signal handler, to end the reply within one step.
  const std::atomic<bool>* cancel = nullptr;
  float presence_penalty = 0;   ///< Taken once from the logit of each token that the reply holds.
  float frequency_penalty = 0;  ///< Taken for each time that the reply holds it.
  std::map<TokenId, float> logit_bias;
  /// A JSON schema, as JSON text. The reply can only be a value that satisfies it.
  std::optional<std::string> json_schema;
  /// If neither an option nor `generation_config.json` decides, sample at temperature 1, as OpenAI's API
  /// does.
  bool sample_by_default = false;
  /// False keeps the request out of the prefix cache: it reuses no other's work, and no other reuses its own.
  bool cache_prompt = true;
  /// Only requests with the same salt share the prefix cache. Give each user a secret one.
  std::string cache_salt;
  /// As `json_schema`, for a regular expression that the whole reply matches, or for a grammar in GBNF. Only
  /// one of the three may be set.
  std::optional<std::string> regex;
  std::optional<std::string> grammar;
  int min_tokens = 0;                   ///< No end token comes before so many others.
  std::vector<TokenId> stop_token_ids;  ///< They end the reply as the model's own end tokens do.
  /// How many beams to search with, from 1 to 64. By default the model's `num_beams`, unless the reply is
  /// sampled. With several, the text comes all at once.
  std::optional<int> beams;
  /// What a prompt's picture tokens or placeholders stand for, in order, as `ChatPrompt` lists them.
  std::vector<PictureFile> pictures;
};

enum class FinishReason : std::uint8_t { stop, length, cancelled };

struct Timings {
  double prompt_seconds = 0;  ///< Until the first token.
  double decode_seconds = 0;  ///< From the first token to the last.
};

struct Completion {
  std::string text;
  std::vector<TokenId> prompt_ids;
  std::vector<TokenId> ids;  ///< Every generated token, the end token included.
  FinishReason finish_reason = FinishReason::stop;
  std::uint64_t seed = 0;
  Timings timings;
  /// With a draft: how many tokens it guessed, and how many of those were right.
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
};

/// Receives a reply in pieces of whole characters, which join to `Completion::text`.
using TextCallback = std::function<void(std::string_view piece)>;

class Model;

struct ScoreOptions {
  /// Receives the logits that follow each token, in order. They are valid only during the call.
  std::function<void(std::span<const float> logits)> on_logits;
  const std::atomic<bool>* cancel = nullptr;  ///< Setting it makes `score` throw.
  /// Another model with the same vocabulary, such as the unquantized one, to compare predictions with.
  Model* reference = nullptr;
};

struct Score {
  std::int64_t tokens = 0;
  std::int64_t predicted_tokens = 0;  ///< The first token of each window has nothing to be predicted from.
  double perplexity = 0;
  /// With a reference: the mean KL divergence from it in nats, and the share of tokens after which both
  /// models like the same token best.
  std::optional<double> kl;
  std::optional<double> top1;
};

struct BenchmarkOptions {
  int prompt_tokens = 512;
  int new_tokens = 128;
  int depth = 0;  ///< Tokens already in the cache when timing starts.
  int streams = 1;
  int repetitions = 5;
  const std::atomic<bool>* cancel = nullptr;  ///< Setting it makes `benchmark` throw.
};

/// Tokens a second over all streams, one value for each repetition; empty for a phase of no tokens.
struct Benchmark {
  std::vector<double> prefill_tok_s;
  std::vector<double> decode_tok_s;
  std::uint64_t decode_bytes_per_step = 0;  ///< Weights and cache that an average decode step reads.
};

struct ModelInfo {
  std::filesystem::path folder;
  std::string family;
  std::string
      weight_type;  ///< The type that holds most of the weights: `F32`, `F16`, `BF16`, or such as `Q4`.
  std::int64_t parameters = 0;
  int layers = 0;
  int vocabulary = 0;
  int context = 0;
  int usable_context = 0;  ///< Less than `context` if memory cannot hold that many keys and values.
  std::uint64_t weight_bytes = 0;
  std::uint64_t kv_bytes_per_token = 0;
  std::uint64_t arena_bytes = 0;
  std::string isa;
  int threads = 0;
  int dimensions = 0;  ///< An encoder's values for each text; 0 for a model that generates.
  /// What the recurrent layers keep of one sequence, however long. It counts towards `kv_memory`.
  std::uint64_t state_bytes = 0;
  bool takes_pictures = false;
};

/// Checks that a model can run, and says what it needs, without reading its weights. Throws if it cannot.
PESTLE_API ModelInfo inspect(std::string_view model, const LoadOptions& options = {});

/// The rate at which this machine's threads read a working set of `bytes`, in bytes a second.
PESTLE_API double measure_read_bandwidth(std::uint64_t bytes, const LoadOptions& options = {});

/// A loaded model. Calls from several threads take turns.
class PESTLE_API Model {
 public:
  /// `model` is a folder or a Hub id (`owner/name[@revision]`), which is downloaded if it is not cached.
  static Model load(std::string_view model, const LoadOptions& options = {});

  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  const ModelInfo& info() const;
  const Tokenizer& tokenizer() const;

  /// Continues a raw prompt. An exception from `on_text` ends the reply and passes through.
  Completion generate(std::string_view prompt, const GenerateOptions& options = {},
                      const TextCallback& on_text = {});
  Completion generate(std::span<const TokenId> prompt, const GenerateOptions& options = {},
                      const TextCallback& on_text = {});
  /// Runs the prompts together. Each gets the reply that it would get alone.
  std::vector<Completion> generate_batch(std::span<const std::vector<TokenId>> prompts,
                                         const GenerateOptions& options = {});
  /// Answers a conversation through the model's chat template.
  Completion chat(std::span<const Message> messages, const GenerateOptions& options = {},
                  const TextCallback& on_text = {});

  /// For a Whisper model. An exception from `on_part` ends the work and passes through. If it is cancelled,
  /// it returns what it has, or throws if it was still reading the recording.
  Transcript transcribe(const Recording& recording, const TranscribeOptions& options = {},
                        const TranscriptCallback& on_part = {});

  /// Scores tokens in consecutive windows as long as the context.
  Score score(std::span<const TokenId> ids, const ScoreOptions& options = {});

  Benchmark benchmark(const BenchmarkOptions& options = {});

  struct State;

 private:
  friend class Service;

  explicit Model(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pestle
