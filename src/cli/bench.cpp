#include <algorithm>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "cli/samples.hpp"
#include "loading/team.hpp"

namespace pestle::cli {
namespace {

struct Results {
  ModelInfo info;
  Benchmark benchmark;
  std::optional<double> decode_gb_s;
  std::optional<double> read_gb_s;
  std::optional<double> percent_of_limit;
};

Results measure(const BenchCommand& command) {
  Results results;
  {
    // The model's memory and threads are released before the bandwidth probe takes its own.
    Model model = load_model(*command.model, command.load);
    results.benchmark = model.benchmark(command.benchmark);
    results.info = model.info();
  }
  const std::optional<double> decode_tok_s = median(results.benchmark.decode_tok_s);
  if (!decode_tok_s) return results;
  const std::uint64_t step_bytes = results.benchmark.decode_bytes_per_step;
  const double decode_gb_s =
      *decode_tok_s / command.benchmark.streams * static_cast<double>(step_bytes) / giga;
  results.decode_gb_s = decode_gb_s;
  if (command.bandwidth) {
    const double read_gb_s = measure_read_bandwidth(step_bytes, command.load) / giga;
    results.read_gb_s = read_gb_s;
    results.percent_of_limit = 100 * decode_gb_s / read_gb_s;
  }
  return results;
}

int ranks_of(const BenchCommand& command) {
  return command.load.team == nullptr ? 1 : command.load.team->shard().ranks;
}

void print_as_json(const Results& results, const BenchCommand& command) {
  std::vector<JsonText::Field> fields = {
      {"prefill_tok_s", median(results.benchmark.prefill_tok_s)},
      {"prefill_spread", spread(results.benchmark.prefill_tok_s)},
      {"decode_tok_s", median(results.benchmark.decode_tok_s)},
      {"decode_spread", spread(results.benchmark.decode_tok_s)},
      {"decode_gb_s", results.decode_gb_s},
      {"decode_bytes_per_step", results.benchmark.decode_bytes_per_step},
      {"prompt_tokens", command.benchmark.prompt_tokens},
      {"new_tokens", command.benchmark.new_tokens},
      {"depth", command.benchmark.depth},
      {"streams", command.benchmark.streams},
      {"isa", results.info.isa},
      {"threads", results.info.threads},
      {"ranks", ranks_of(command)},
  };
  if (command.bandwidth) {
    fields.emplace_back("read_gb_s", results.read_gb_s);
    fields.emplace_back("percent_of_limit", results.percent_of_limit);
  }
  print_json(fields);
}

void print_phase(std::string_view name, int tokens, const std::vector<double>& samples) {
  const std::optional<double> middle = median(samples);
  if (!middle) return;
  const auto [least, most] = std::ranges::minmax(samples);
  print(fmt::format("{:<8}{:>6} tokens {:>9.1f} tok/s  ({:.1f} to {:.1f})\n", name, tokens, *middle, least,
                    most));
}

void print_as_text(const Results& results, const BenchCommand& command) {
  const BenchmarkOptions& options = command.benchmark;
  const std::string ranks =
      ranks_of(command) == 1 ? "" : fmt::format(" on each of {} ranks", ranks_of(command));
  print(fmt::format("isa {}, threads {}{}, streams {}, depth {}, median of {}\n", results.info.isa,
                    results.info.threads, ranks, options.streams, options.depth, options.repetitions));
  print_phase("prefill", options.prompt_tokens, results.benchmark.prefill_tok_s);
  print_phase("decode", options.new_tokens, results.benchmark.decode_tok_s);
  if (!results.decode_gb_s) return;
  print(fmt::format("decode reads {:.1f} GB/s", *results.decode_gb_s));
  if (results.read_gb_s && results.percent_of_limit) {
    print(fmt::format(", {:.0f}% of the {:.1f} GB/s measured here", *results.percent_of_limit,
                      *results.read_gb_s));
  }
  print("\n");
}

}  // namespace

void execute(const BenchCommand& command) {
  if (command.kernel) return bench_kernel(command);
  if (!command.model) reject_argument("MODEL or --kernel is required; see 'pestle bench --help'");
  if (command.benchmark.new_tokens == 0) {
    if (command.benchmark.prompt_tokens == 0) reject_argument("-p 0 and -n 0 leave nothing to measure");
    if (command.bandwidth) reject_argument("--bandwidth is compared with decoding, which -n 0 skips");
  }
  const Results results = measure(command);
  if (command.json) {
    print_as_json(results, command);
  } else {
    print_as_text(results, command);
  }
}

}  // namespace pestle::cli
