#include "api/tools/collective_benchmark.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/samples.hpp"
#include "loading/devices.hpp"
#include "pestle/machine.hpp"

namespace pestle::cli {
namespace {

constexpr std::int64_t default_gemm_size = 2048;
constexpr std::int64_t default_reduce_size = 1 << 26;
constexpr std::int64_t default_stencil_size = 384;
constexpr std::int64_t default_message_bytes = 16 << 20;

struct Unit {
  std::string_view field;
  std::string_view name;
};

void bench_limits(const BenchCommand& command) {
  const Limits limits = measure_limits(command.size, command.load);
  const double gb_s = limits.read_bytes / giga;
  const double gflops = limits.float_operations / giga;
  const double gops = limits.byte_operations / giga;
  if (command.json) {
    return print_json({{"gb_s", gb_s},
                       {"gflops", gflops},
                       {"gops", gops},
                       {"percent_of_limit", 100},
                       {"size", limits.working_set_bytes},
                       {"isa", limits.isa},
                       {"threads", limits.threads}});
  }
  print(fmt::format("isa {}, threads {}\n", limits.isa, limits.threads));
  print(fmt::format("read {:>9.1f} GB/s, from {} bytes\n", gb_s, limits.working_set_bytes));
  print(fmt::format("fp32 {:>9.1f} GFLOP/s\n{} {:>9.1f} GOP/s\n", gflops,
                    names_gpu(command.load) ? "fp16" : "int8", gops));
}

void report(const BenchCommand& command, std::int64_t size, const auto& result, std::vector<double> samples,
            Unit unit) {
  for (double& sample : samples) sample /= giga;
  const double rate = *median(samples);
  const double limit = result.limit / giga;
  if (command.json) {
    return print_json({{unit.field, rate},
                       {"spread", spread(samples)},
                       {fmt::format("limit_{}", unit.field), limit},
                       {"percent_of_limit", 100 * rate / limit},
                       {"size", size},
                       {"isa", result.isa},
                       {"threads", result.threads}});
  }
  const auto [least, most] = std::ranges::minmax(samples);
  print(fmt::format("isa {}, threads {}, size {}, median of {}\n", result.isa, result.threads, size,
                    samples.size()));
  print(fmt::format("{0} {2:.1f} {1} ({3:.1f} to {4:.1f}), {5:.0f}% of the {6:.1f} {1} measured here\n",
                    *command.kernel, unit.name, rate, least, most, 100 * rate / limit, limit));
}

void bench_gemm(const BenchCommand& command) {
  const std::int64_t size = command.size.value_or(default_gemm_size);
  const GemmBenchmark result = benchmark_gemm(size, command.benchmark.repetitions, command.load);
  report(command, size, result, result.float_operations, {"gflops", "GFLOP/s"});
}

void bench_stream(const BenchCommand& command, std::int64_t default_size,
                  StreamBenchmark (*benchmark)(std::int64_t, int, const LoadOptions&)) {
  const std::int64_t size = command.size.value_or(default_size);
  const StreamBenchmark result = benchmark(size, command.benchmark.repetitions, command.load);
  report(command, size, result, result.bytes, {"gb_s", "GB/s"});
}

/// The headline is the largest all-reduce, and its limit the best that a plain send reaches.
void bench_collectives(const BenchCommand& command) {
  Team& team = *command.load.team;
  const std::int64_t size = command.size.value_or(default_message_bytes);
  const std::vector<CollectiveTime> times =
      benchmark_collectives(team, size, command.benchmark.repetitions, command.load);
  if (team.shard().rank != 0) return;
  constexpr auto columns = "{:<15}{:>11}{:>13}{:>11}\n";
  std::string table = fmt::format(columns, "operation", "bytes", "latency, us", "bus, GB/s");
  std::vector<JsonText> rows;
  double rate = 0;
  double limit = 0;
  for (const auto& [operation, bytes, seconds, bus_bytes] : times) {
    const double gb_s = bus_bytes / giga;
    if (operation == "all-reduce") rate = gb_s;
    if (operation == "send") limit = std::max(limit, gb_s);
    table += fmt::format(columns, operation, bytes, fmt::format("{:.1f}", 1e6 * seconds),
                         fmt::format("{:.2f}", gb_s));
    rows.push_back(
        JsonText::object({{"operation", operation}, {"bytes", bytes}, {"seconds", seconds}, {"gb_s", gb_s}}));
  }
  if (!command.json)
    return print(
        fmt::format("{} ranks, median of {}\n{}", team.shard().ranks, command.benchmark.repetitions, table));
  print_json({{"gb_s", rate},
              {"limit_gb_s", limit},
              {"percent_of_limit", 100 * rate / limit},
              {"size", size},
              {"ranks", team.shard().ranks},
              {"times", JsonText::array(rows)}});
}

}  // namespace

void bench_kernel(const BenchCommand& command) {
  if (command.kernel == "limits") return bench_limits(command);
  if (command.kernel == "gemm") return bench_gemm(command);
  if (command.kernel == "reduce") return bench_stream(command, default_reduce_size, benchmark_reduce);
  if (command.kernel == "stencil") return bench_stream(command, default_stencil_size, benchmark_stencil);
  if (command.kernel == "collectives") return bench_collectives(command);
  reject_argument("--kernel takes limits, gemm, reduce, stencil or collectives, not \"{}\"", *command.kernel);
}

}  // namespace pestle::cli
