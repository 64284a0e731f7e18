// Timing a plan's kernels, whoever runs it.
#pragma once

#include "compiler/plan.hpp"
#include "pestle/model.hpp"
#include "tune/profile.hpp"

namespace pestle {

/// With no phases yet.
tune::Profile start_profile(std::string_view name, const compiler::Plan& plan, const device::Device& device);

struct PhaseSetup {
  std::string name;
  tune::Step step;
  std::int64_t repetitions = 1;
  /// Of all the buffers, for the choice of a bandwidth to compare with.
  std::int64_t memory_bytes = 0;
};

/// `run` does the step, and fills its argument as `device::Program::time_kernels` does.
tune::Phase measure_phase(const PhaseSetup& setup, const compiler::Plan& plan, device::Device& device,
                          const LoadOptions& options, FunctionRef<void(std::span<double>)> run);

}  // namespace pestle
