// Fused regions as source that is both CUDA and HIP.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "codegen/sweeps.hpp"

namespace pestle::codegen {

/// A kernel's arguments must fit 4 KiB.
inline constexpr int max_generated_inputs = 200;

/// One file of kernels. Regions that differ only in where their operands lie share one.
class SimtSource {
 public:
  /// Gives the kernel's name, or nothing if the region is too large to be worth compiling.
  std::optional<std::string> add(const SweptRegion& region);

  bool empty() const { return names_.empty(); }
  /// It includes gpu/kernels/sweeps.hpp.
  std::string text() const;

 private:
  std::map<std::string, std::string> names_;  // By the text that follows the name.
  std::string kernels_;
};

}  // namespace pestle::codegen
