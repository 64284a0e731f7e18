#include "gpu/probes.hpp"

#include <limits>

#include "gpu/kernels/array_arguments.hpp"

namespace pestle::gpu {
namespace {

/// Far longer than a launch takes.
constexpr double trial_seconds = 0.005;
constexpr int trials = 3;
constexpr std::int64_t most_repeats = 1 << 24;

}  // namespace

double Probes::least_seconds(FunctionRef<void()> work) {
  const Owned start = queue_.make_event();
  const Owned end = queue_.make_event();
  double least = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < trials; ++trial) {
    queue_.record(start);
    work();
    queue_.record(end);
    queue_.finish();
    least = std::min(least, queue_.seconds_between(start, end));
  }
  return least;
}

double Probes::read_bytes(std::int64_t working_set_bytes) {
  const std::int64_t quads = ceil_div(working_set_bytes, sizeof(Quad));
  const Owned memory = hardware_.context.allocate(quads * sizeof(Quad));
  queue_.clear(memory.get(), quads * sizeof(Quad));
  const auto function = hardware_.kernels.function<ProbeArguments>("probe_reads");
  for (std::int64_t passes = 1;; passes *= 4) {
    const double seconds = least_seconds([&] {
      for (std::int64_t pass = 0; pass < passes; ++pass)
        queue_.launch(function, {ceil_div(quads, probe_chains * block_threads)},
                      {global<Quad>(address_of(memory)), quads});
    });
    if (seconds >= trial_seconds || passes >= most_repeats)
      return static_cast<double>(passes * quads * sizeof(Quad)) / seconds;
  }
}

double Probes::repeat_rounds(const char* kernel, double operations_per_thread) {
  const Owned memory = hardware_.context.allocate(sizeof(Quad));
  const auto function = hardware_.kernels.function<ProbeArguments>(kernel);
  // Whole waves of blocks, whether a processor holds 2, 3, 4, 6 or 8 of them.
  const Grid grid{std::int64_t{24} * hardware_.processors()};
  for (std::int64_t rounds = 1;; rounds *= 4) {
    const double seconds =
        least_seconds([&] { queue_.launch(function, grid, {global<Quad>(address_of(memory)), rounds}); });
    if (seconds >= trial_seconds || rounds >= most_repeats)
      return operations_per_thread * static_cast<double>(rounds * probe_chains * grid.x * block_threads) /
             seconds;
  }
}

double Probes::float_operations() { return repeat_rounds("probe_floats", 2); }

double Probes::tile_operations() {
  return repeat_rounds("probe_tiles", 2.0 * 16 * 16 * 64 / hardware_.geometry.wave_size);
}

}  // namespace pestle::gpu
