// What each embedded kernel takes of a GPU, as its compiler reported it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pestle::gpu {

struct KernelResources {
  std::string target;
  std::string kernel;
  int registers = 0;      ///< Of a thread. On AMD, the VGPRs and the accumulation registers.
  int lds_bytes = 0;      ///< Of a block.
  int spill_bytes = 0;    ///< Of registers that had to go to memory.
  int scalar_spills = 0;  ///< AMD's scalar registers that had to go to the lanes of a VGPR.
  int stack_bytes = 0;
  double occupancy = 0;  ///< The share of a processor's waves that the kernel can keep there at once.
};

/// From `ptxas -v`. It leaves out the block sizes, which are in the PTX.
std::vector<KernelResources> read_nvidia_report(const std::string& target, std::string_view report,
                                                std::string_view ptx);
/// From clang's `-Rpass-analysis=kernel-resource-usage`.
std::vector<KernelResources> read_amd_report(const std::string& target, std::string_view report);

/// By target, and then by kernel.
std::vector<KernelResources> embedded_resources();

}  // namespace pestle::gpu
