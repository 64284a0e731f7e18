#include "api/tools/profiling.hpp"

#include <numeric>
#include <utility>

#include "base/measuring.hpp"
#include "ir/print.hpp"
#include "pestle/machine.hpp"
#include "tune/names.hpp"

namespace pestle {
namespace {

/// Beyond the last cache, the rate no longer depends on the size.
constexpr double max_probed_bytes = 512 << 20;

bool is_product(ir::Op op) {
  return op == ir::Op::linear || op == ir::Op::head_linear || op == ir::Op::attention ||
         op == ir::Op::attend_again || op == ir::Op::experts;
}

/// Times a device's copies while it lives.
class CopyTimer {
 public:
  explicit CopyTimer(device::Device& device) : device_(device) { device.time_copies(&times_); }
  CopyTimer(const CopyTimer&) = delete;
  CopyTimer& operator=(const CopyTimer&) = delete;
  ~CopyTimer() { device_.time_copies(nullptr); }

  device::CopyTimes mean_of(double steps) const {
    const auto mean = [&](const device::CopyTime& all) {
      return device::CopyTime{all.bytes / steps, all.seconds / steps};
    };
    return {mean(times_.uploads), mean(times_.downloads)};
  }

 private:
  device::Device& device_;
  device::CopyTimes times_;
};

}  // namespace

tune::Profile start_profile(std::string_view name, const compiler::Plan& plan, const device::Device& device) {
  tune::Profile profile{std::string(name), device.traits().target, device.traits().threads, {},
                        plan.lifetimes,    {{}, plan.arena_bytes}};
  for (const device::Kernel& kernel : plan.kernels) profile.arena.offsets.push_back(kernel.out.offset);
  return profile;
}

tune::Phase measure_phase(const PhaseSetup& setup, const compiler::Plan& plan, device::Device& device,
                          const LoadOptions& options, FunctionRef<void(std::span<double>)> run) {
  std::vector<double> times(plan.kernels.size());
  std::vector<std::vector<double>> samples(times.size());
  run(times);  // Touches the memory.
  CopyTimer copies(device);
  for (std::int64_t repetition = 0; repetition < setup.repetitions; ++repetition) {
    options.observer.throw_if_cancelled();
    run(times);
    std::adjacent_difference(times.begin(), times.end(), times.begin());
    for (std::size_t i = 0; i < times.size(); ++i) samples[i].push_back(times[i]);
  }

  const tune::Step& step = setup.step;
  tune::Phase phase{setup.name, step.size.tokens,
                    step.segments.empty() ? 0 : step.segments[0].first_position};
  phase.copies = copies.mean_of(setup.repetitions);
  if (!device.traits().is_host) phase.roofline.narrow_type = "fp16";
  const bool uses_matrix_units = !device.traits().is_host && step.size.tokens > 0;
  double bytes = 0;
  for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
    const ir::Value& node = plan.nodes[index];
    const ir::Shape shape{{.count = step.size.count(node->shape.rows)}, node->shape.columns};
    tune::Work work = work_of(plan.kernels[index], step, device);
    if (uses_matrix_units && is_product(node->op))
      work.byte_operations += std::exchange(work.float_operations, 0);
    phase.kernels.push_back({tune::name_of(node), describe(shape), work, *median(samples[index])});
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
