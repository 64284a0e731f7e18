#pragma once

#include <string>

#include "gpu/driver/api.hpp"
#include "gpu/driver/platforms.hpp"

namespace pestle::gpu {

/// A vendor's library, loaded and started. Only that vendor's own calls are set.
struct Driver {
  /// Throws if there is no driver or no device.
  explicit Driver(const Platform& of);

  std::string describe(int status) const;

  const Platform& platform;
  int devices = 0;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PESTLE_COMMON(name, cuda, hip, parameters) int(*name) parameters = nullptr;
#define PESTLE_OWN(name, symbol, Result, parameters) Result(*name) parameters = nullptr;
  // NOLINTEND(bugprone-macro-parentheses)
  PESTLE_DRIVER_CALLS(PESTLE_COMMON)
  PESTLE_CUDA_CALLS(PESTLE_OWN)
  PESTLE_HIP_CALLS(PESTLE_OWN)
#undef PESTLE_COMMON
#undef PESTLE_OWN
};

}  // namespace pestle::gpu
