#include "api/profiling.hpp"

#include <numeric>

#include "base/measuring.hpp"
#include "ir/print.hpp"
#include "pestle/machine.hpp"
#include "tune/names.hpp"

namespace pestle {
namespace {

/// Beyond the last cache, the rate no longer depends on the size.
constexpr double max_probed_bytes = 512 << 20;

}  // namespace

tune::Profile start_profile(std::string_view name, const compiler::Plan& plan, const cpu::CpuDevice& device) {
  tune::Profile profile{std::string(name), std::string(name_of(device.isa())),
                        device.threads(),  {},
                        plan.lifetimes,    {{}, plan.arena_bytes}};
  for (const device::Kernel& kernel : plan.kernels) profile.arena.offsets.push_back(kernel.out.offset);
  return profile;
}

tune::Phase measure_phase(const PhaseSetup& setup, const compiler::Plan& plan, const device::Device& device,
                          const LoadOptions& options, FunctionRef<void(std::span<double>)> run) {
  std::vector<double> times(plan.kernels.size());
  std::vector<std::vector<double>> samples(times.size());
  run(times);  // Touches the memory.
  for (std::int64_t repetition = 0; repetition < setup.repetitions; ++repetition) {
    options.observer.throw_if_cancelled();
    run(times);
    std::adjacent_difference(times.begin(), times.end(), times.begin());
    for (std::size_t i = 0; i < times.size(); ++i) samples[i].push_back(times[i]);
  }

  const tune::Step& step = setup.step;
  tune::Phase phase{setup.name, step.size.tokens,
                    step.segments.empty() ? 0 : step.segments[0].first_position};
  double bytes = 0;
  for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
    const ir::Value& node = plan.nodes[index];
    const ir::Shape shape{{.count = step.size.count(node->shape.rows)}, node->shape.columns};
    phase.kernels.push_back({tune::name_of(node), describe(shape), work_of(plan.kernels[index], step, device),
                             *median(samples[index])});
    bytes += phase.kernels.back().work.bytes;
  }
  const Limits limits =
      measure_limits(static_cast<std::uint64_t>(
                         std::min({bytes, static_cast<double>(setup.memory_bytes), max_probed_bytes})),
                     options);
  phase.roofline.rates = {limits.read_bytes, limits.float_operations, limits.byte_operations};
  return phase;
}

}  // namespace pestle
