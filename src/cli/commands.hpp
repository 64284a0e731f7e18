// What the user asked for, as plain data. Each `execute` is in the file named after its command.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "cli/interrupt.hpp"
#include "cli/model_flags.hpp"
#include "cli/models_to_serve.hpp"
#include "pestle/quantize.hpp"
#include "pestle/service.hpp"
#include "server/options.hpp"

namespace pestle::cli {

struct RunCommand {
  std::string model;
  ModelFlags load;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> system;
  std::optional<std::string> schema_file;
  std::optional<std::string> grammar_file;
  std::vector<std::string> image_files;
  GenerateOptions generate;
  ChatOptions chat;
  bool raw = false;
  bool json = false;
};

struct TokenizeCommand {
  std::string model;
  TokenizerOptions load;
  std::optional<std::string> text;
  std::optional<std::string> jsonl_file;
  std::optional<std::string> chat_file;
  ChatOptions chat;
  bool decode = false;
  bool special_tokens = true;
  bool json = false;
};

struct ScoreCommand {
  std::string model;
  ModelFlags load;
  std::string text_file;
  std::optional<std::string> logits_file;
  std::optional<std::string> reference;
  bool kl = false;
  bool json = false;

  bool compares() const { return kl || reference; }
};

/// Number 0 is the model, and number 1 what it is compared with.
std::pair<std::string, ModelFlags> model_to_score(const ScoreCommand& command, int index);

/// One that runs an encoder on each of many texts.
struct TextsCommand {
  std::string model;
  ModelFlags load;
  std::vector<std::string> texts;
  std::optional<std::string> jsonl_file;
};

struct ClassifyCommand : TextsCommand {
  std::optional<int> top_n;
};

struct EmbedCommand : TextsCommand {
  std::optional<std::string> output_file;
  std::optional<std::string> prefix;
  std::optional<std::string> input_type;
  std::optional<int> dimensions;
  bool json = false;
};

struct RerankCommand {
  std::string model;
  ModelFlags load;
  std::string query;
  std::vector<std::string> documents;
  std::optional<std::string> prefix;
  std::optional<int> top_n;
  bool json = false;
};

struct TranscribeCommand {
  std::string model;
  ModelFlags load;
  std::string file;
  std::string format = "text";
  TranscribeOptions options;
};

struct ServeCommand : ServingFlags {
  std::vector<std::string> models;
  std::vector<std::string> names;
  std::filesystem::path config_file;
  bool on_demand = false;
  std::optional<std::uint64_t> model_memory;
  server::ServerOptions server;
  double drain_timeout = 30;
  /// The arguments' models, and then the config file's.
  std::vector<ModelToServe> served;
};

struct BenchCommand {
  std::optional<std::string> model;
  std::optional<std::string> kernel;
  std::optional<std::int64_t> size;
  ModelFlags load;
  BenchmarkOptions benchmark;
  bool bandwidth = false;
  bool json = false;
};

struct ExplainCommand {
  std::string model;
  ModelFlags load;
  bool full = false;
  std::optional<std::string> language;
  std::optional<std::string> output_folder;
  bool json = false;
};

struct ProfileCommand {
  std::string model;
  ModelFlags load;
  std::optional<int> prompt_tokens;
  std::optional<std::string> picture_file;
  int repetitions = 5;
  std::optional<std::string> trace_file;
  std::optional<std::string> html_file;
  bool json = false;
};

struct TuneCommand {
  std::string model;
  ModelFlags load;
  double seconds = 60;
  bool compare = false;
  bool guesses = false;
  bool json = false;
};

inline constexpr std::size_t max_calibration_bytes = std::size_t{64} << 20;

struct QuantizeCommand {
  std::string model;
  std::string output;
  QuantizeOptions options;
  std::vector<std::string> calibration_files;
  bool json = false;
};

struct PullCommand {
  std::string model;
  bool json = false;
};

struct InspectCommand {
  std::string model;
  ModelFlags load;
  bool json = false;
};

struct DevicesCommand {
  bool kernels = false;
  bool json = false;
};

struct CacheCommand {
  bool clear = false;
  bool json = false;
};

/// `--help` or `--version`.
struct HelpCommand {
  std::string text;
};

using Command = std::variant<HelpCommand, RunCommand, TokenizeCommand, ScoreCommand, EmbedCommand,
                             RerankCommand, ClassifyCommand, TranscribeCommand, ServeCommand, BenchCommand,
                             ExplainCommand, ProfileCommand, TuneCommand, QuantizeCommand, PullCommand,
                             InspectCommand, DevicesCommand, CacheCommand>;

/// Throws `Error::Kind::invalid_argument` for bad usage.
Command parse_arguments(int argc, const char* const* argv);

void execute(const RunCommand& command);
void execute(const TokenizeCommand& command);
void execute(const ScoreCommand& command);
void execute(const EmbedCommand& command);
void execute(const RerankCommand& command);
void execute(const TranscribeCommand& command);
void execute(const ClassifyCommand& command);
void execute(const ServeCommand& command);
void execute(const BenchCommand& command);
void execute(const ExplainCommand& command);
void execute(const ProfileCommand& command);
void execute(const TuneCommand& command);
void execute(const QuantizeCommand& command);
void execute(const PullCommand& command);
void execute(const InspectCommand& command);
void execute(const DevicesCommand& command);
void execute(const CacheCommand& command);
void execute(const HelpCommand& command);

/// The program's exit status.
inline int status_of(const Error& error) {
  if (error.kind() == Error::Kind::cancelled) return interrupted_status;
  return error.kind() == Error::Kind::invalid_argument ? 2 : 1;
}

/// `bench --kernel`.
void bench_kernel(const BenchCommand& command);

}  // namespace pestle::cli
