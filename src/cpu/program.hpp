#pragma once

#include <array>
#include <vector>

#include "base/page_memory.hpp"
#include "cpu/context.hpp"
#include "cpu/experts.hpp"
#include "cpu/linear.hpp"
#include "cpu/matmul.hpp"
#include "cpu/regions.hpp"
#include "device/device.hpp"

namespace pestle::cpu {

/// Runs a plan's kernels in turn, each across the pool.
class Program final : public device::Program {
 public:
  Program(std::vector<device::Kernel> kernels, const std::array<std::byte*, device::space_count>& buffers,
          Isa isa, bool jit, const Tuning& tuning, ThreadPool& pool,
          device::Collectives* collectives = nullptr);

  void run(const device::StepSize& size);
  void time_kernels(std::span<double> ends) override { ends_ = ends; }
  void use_arrays(std::span<std::byte* const> arrays) override { context_.arrays = arrays; }

 private:
  std::vector<device::Kernel> kernels_;
  RegionRunner regions_;
  std::int64_t scratch_bytes_;
  PageMemory scratch_;
  LinearRunner linear_;
  ExpertRunner experts_;
  MatmulRunner matmuls_;
  Context context_;
  device::Collectives* collectives_;
  std::span<double> ends_;
};

}  // namespace pestle::cpu
