#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cpu/context.hpp"

namespace pestle::codegen {
class Function;
}  // namespace pestle::codegen

namespace pestle::cpu {

/// Runs a plan's fused regions: as generated code where it can, and else a step at a time, with the same
/// bits.
class RegionRunner {
 public:
  RegionRunner(std::span<const device::Kernel> kernels, Isa isa, bool jit);

  /// Each thread's.
  std::int64_t scratch_bytes() const { return scratch_bytes_; }
  bool is_generated(const device::Kernel& kernel) const { return functions_[&kernel - first_] != nullptr; }

  /// `kernel` is one of those that it was made with.
  void run(const device::Kernel& kernel, std::int64_t rows, const Context& context) const;

 private:
  const device::Kernel* first_;
  std::vector<std::shared_ptr<const codegen::Function>> functions_;  // For each kernel.
  std::int64_t scratch_bytes_ = 0;
};

}  // namespace pestle::cpu
