#include "pestle/machine.hpp"

#include <algorithm>
#include <atomic>

#include "api/tools/timing.hpp"
#include "base/error.hpp"
#include "base/measuring.hpp"
#include "base/stopwatch.hpp"
#include "blas/dense/products.hpp"
#include "blas/peak.hpp"
#include "cpu/cpu_device.hpp"
#include "device/weight_cache.hpp"
#include "gpu/probes.hpp"
#include "loading/devices.hpp"

namespace pestle {
namespace {

constexpr std::uint64_t default_working_set_bytes = 512 << 20;
/// Long enough to time, and short enough that some trials meet no interruption.
constexpr double trial_seconds = 0.02;
constexpr int peak_trials = 10;

const gpu::Context& gpu_of(const LoadOptions& options) {
  return gpu::Context::open(gpu::parse_device(options.device));
}

gpu::Probes probes_of(const LoadOptions& options) {
  return {gpu_of(options), device::weight_cache_directory()};
}

Limits measure_gpu_limits(std::optional<std::uint64_t> working_set_bytes, const LoadOptions& options) {
  const gpu::Context& context = gpu_of(options);
  const std::uint64_t bytes = working_set_bytes.value_or(
      std::min<std::uint64_t>(default_working_set_bytes, context.memory().free / 4));
  const double read_bytes = measure_read_bandwidth(bytes, options);
  gpu::Probes probes = probes_of(options);
  return {context.target(), 1, bytes, read_bytes, probes.float_operations(), probes.tile_operations()};
}

GemmBenchmark benchmark_gpu_gemm(std::int64_t size, int repetitions, const LoadOptions& options) {
  const graph::Array a = graph::input("a", {size, size});
  const graph::Array b = graph::input("b", {size, size});
  GemmBenchmark result{gpu_of(options).target(), 1, time_program({a, b}, matmul(a, b), repetitions, options),
                       probes_of(options).float_operations()};
  for (double& rate : result.float_operations) rate *= 2.0 * size * size * size;
  return result;
}

/// The best rate of several trials, in each of which every thread works until the time is up.
double measure_peak(std::int64_t (*repeat)(std::int64_t rounds), const LoadOptions& options) {
  ThreadPool pool(options.threads);
  const ThreadPool::CallerPin pin(pool);
  double best = 0;
  for (int trial = 0; trial < peak_trials; ++trial) {
    options.observer.throw_if_cancelled();
    std::atomic<std::int64_t> operations{0};
    const Stopwatch stopwatch;
    pool.run(pool.size(), [&](std::int64_t /*task*/, int /*thread*/) {
      std::int64_t done = repeat(1);
      while (stopwatch.seconds() < trial_seconds) done += repeat(20'000);
      operations += done;
    });
    best = std::max(best, static_cast<double>(operations) / stopwatch.seconds());
  }
  return best;
}

double measure_float_peak(Isa isa, const LoadOptions& options) {
  return measure_peak(with_isa(isa, []<Isa chosen> { return &blas::repeat_float_products<chosen>; }),
                      options);
}

double measure_byte_peak(Isa isa, const LoadOptions& options) {
  return measure_peak(with_isa(isa, []<Isa chosen> { return &blas::repeat_byte_products<chosen>; }), options);
}

/// Operations a second, over as many products as fill a trial.
double time_gemm(const blas::Gemm& product, blas::dense::Team& team) {
  const double operations = 2.0 * product.c.rows * product.c.columns * product.a.columns;
  const Stopwatch stopwatch;
  std::int64_t done = 0;
  do {
    // The clock is read ever less often, because that takes as long as a tiny product.
    for (const std::int64_t goal = 2 * done + 1; done < goal; ++done) blas::dense::gemm(product, team);
  } while (stopwatch.seconds() < trial_seconds);
  return operations * done / stopwatch.seconds();
}

std::vector<double> time_square_gemm(std::int64_t size, int repetitions, blas::dense::Team& team,
                                     const Observer& observer) {
  const std::int64_t count = size * size;
  const PageMemory memory(3 * count * sizeof(float));
  auto* const values = reinterpret_cast<float*>(memory.data());
  fill_with_noise(std::span(values, 3 * count));
  const auto product_of = [&](std::int64_t edge) {
    return blas::Gemm{{values, edge, edge}, {values + count, edge, edge}, {values + 2 * count, edge, edge}};
  };
  // Starts the threads and touches their memory.
  blas::dense::gemm(product_of(std::min<std::int64_t>(size, 1024)), team);
  std::vector<double> rates;
  for (int repetition = 0; repetition < repetitions; ++repetition) {
    observer.throw_if_cancelled();
    rates.push_back(time_gemm(product_of(size), team));
  }
  return rates;
}

}  // namespace

double measure_read_bandwidth(std::uint64_t bytes, const LoadOptions& options) {
  if (bytes == 0 || bytes > (names_gpu(options) ? gpu_of(options).memory().free : usable_memory_bytes()))
    reject_argument("a working set of {} bytes cannot be measured", bytes);
  const auto size = static_cast<std::int64_t>(bytes);
  return names_gpu(options) ? probes_of(options).read_bytes(size)
                            : open_cpu(options)->measure_read_bandwidth(size);
}

Limits measure_limits(std::optional<std::uint64_t> working_set_bytes, const LoadOptions& options) {
  if (names_gpu(options)) return measure_gpu_limits(working_set_bytes, options);
  const Isa isa = choose_isa(options.isa);
  const std::uint64_t bytes =
      working_set_bytes.value_or(std::min(default_working_set_bytes, usable_memory_bytes() / 4));
  return {.isa = std::string(name_of(isa)),
          .threads = options.threads ? *options.threads : default_thread_count(),
          .working_set_bytes = bytes,
          .read_bytes = measure_read_bandwidth(bytes, options),
          .float_operations = measure_float_peak(isa, options),
          .byte_operations = measure_byte_peak(isa, options)};
}

GemmBenchmark benchmark_gemm(std::int64_t size, int repetitions, const LoadOptions& options) {
  const Isa isa = choose_isa(options.isa);
  if (size < 1) reject_argument("the size must be 1 or more, not {}", size);
  if (repetitions < 1) reject_argument("repetitions must be 1 or more");
  const double bytes = 3.0 * sizeof(float) * size * size;
  if (const auto usable = static_cast<double>(usable_memory_bytes()); bytes > usable)
    fail("matrices of size {} need {:.1f} GB of memory, and there are {:.1f} GB", size, bytes / 1e9,
         usable / 1e9);

  if (names_gpu(options)) return benchmark_gpu_gemm(size, repetitions, options);
  GemmBenchmark result{.isa = std::string(name_of(isa)), .limit = measure_float_peak(isa, options)};
  {
    blas::dense::Team team(isa, options.threads);
    result.threads = team.threads();
    result.float_operations = time_square_gemm(size, repetitions, team, options.observer);
  }
  // A machine's speed drifts, and the limit is the most that it was seen to do.
  result.limit = std::max(result.limit, measure_float_peak(isa, options));
  return result;
}

}  // namespace pestle
