#include "gpu/driver/markers.hpp"

#include "base/shared_library.hpp"

namespace pestle::gpu {

Markers::Markers(const Platform& platform) {
  const std::optional<SharedLibrary> library = SharedLibrary::find(platform.markers);
  if (!library) return;
  const bool is_nvidia = platform.vendor == Vendor::nvidia;
  push_ = (*library)[is_nvidia ? "nvtxRangePushA" : "roctxRangePushA"];
  pop_ = (*library)[is_nvidia ? "nvtxRangePop" : "roctxRangePop"];
}

}  // namespace pestle::gpu
