#pragma once

#include <array>
#include <vector>

#include "base/page_memory.hpp"
#include "cpu/context.hpp"
#include "cpu/experts.hpp"
#include "cpu/linear.hpp"
#include "device/device.hpp"

namespace pestle::cpu {

/// Runs a plan's kernels in turn, each across the pool.
class Program final : public device::Program {
 public:
  Program(std::vector<device::Kernel> kernels, const std::array<std::byte*, device::space_count>& buffers,
          Isa isa, ThreadPool& pool);

  void run(const device::StepSize& size);

 private:
  std::vector<device::Kernel> kernels_;
  std::int64_t scratch_bytes_;
  PageMemory scratch_;
  LinearRunner linear_;
  ExpertRunner experts_;
  Context context_;
};

}  // namespace pestle::cpu
