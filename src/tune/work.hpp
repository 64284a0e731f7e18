// The least that a kernel must read, write and compute.
#pragma once

#include <span>

#include "device/device.hpp"

namespace pestle::tune {

/// A multiply-add is two operations, and an activation or a root is one.
struct Work {
  double bytes = 0;
  double float_operations = 0;
  double byte_operations = 0;  ///< Of quantized products.

  double operations() const { return float_operations + byte_operations; }
  Work& operator+=(const Work& other);
};

struct Step {
  device::StepSize size;
  std::span<const device::Segment> segments;
};

/// Each value counts once, however often the kernel goes back to it. Tokens are taken to choose different
/// experts.
Work work_of(const device::Kernel& kernel, const Step& step, const device::Device& device);

}  // namespace pestle::tune
