#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/samples.hpp"
#include "pestle/machine.hpp"

namespace pestle::cli {
namespace {

constexpr std::int64_t default_gemm_size = 2048;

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
  print(fmt::format("fp32 {:>9.1f} GFLOP/s\nint8 {:>9.1f} GOP/s\n", gflops, gops));
}

void bench_gemm(const BenchCommand& command) {
  const std::int64_t size = command.size.value_or(default_gemm_size);
  const GemmBenchmark result = benchmark_gemm(size, command.benchmark.repetitions, command.load);
  std::vector<double> samples = result.float_operations;
  for (double& sample : samples) sample /= giga;
  const double gflops = *median(samples);
  const double limit = result.limit / giga;
  if (command.json) {
    return print_json({{"gflops", gflops},
                       {"spread", spread(samples)},
                       {"limit_gflops", limit},
                       {"percent_of_limit", 100 * gflops / limit},
                       {"size", size},
                       {"isa", result.isa},
                       {"threads", result.threads}});
  }
  const auto [least, most] = std::ranges::minmax(samples);
  print(fmt::format("isa {}, threads {}, size {}, median of {}\n", result.isa, result.threads, size,
                    samples.size()));
  print(fmt::format("gemm {:.1f} GFLOP/s ({:.1f} to {:.1f}), {:.0f}% of the {:.1f} GFLOP/s measured here\n",
                    gflops, least, most, 100 * gflops / limit, limit));
}

}  // namespace

void bench_kernel(const BenchCommand& command) {
  if (command.kernel == "limits") return bench_limits(command);
  if (command.kernel == "gemm") return bench_gemm(command);
  reject_argument("--kernel takes limits or gemm, not \"{}\"", *command.kernel);
}

}  // namespace pestle::cli
