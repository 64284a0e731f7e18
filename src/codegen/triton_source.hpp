// Fused regions as a Python module of Triton kernels, each with a function that takes and gives PyTorch
// tensors.
#pragma once

#include <map>
#include <span>
#include <string>

#include "codegen/sweeps.hpp"

namespace pestle::codegen {

class TritonSource {
 public:
  /// `constants` is what `Space::constants` holds. A single number from there is written into the code, and
  /// every other input becomes a parameter. Gives the function's name.
  std::string add(const SweptRegion& region, std::span<const float> constants);

  std::string text() const;

 private:
  std::map<std::string, std::string> names_;  // By their text, with a mark for the name.
  std::string functions_;
};

}  // namespace pestle::codegen
