#include "gpu/driver/driver.hpp"

#include "base/shared_library.hpp"

namespace pestle::gpu {

Driver::Driver(const Platform& of) : platform(of) {
  const std::optional<SharedLibrary> library = SharedLibrary::find(platform.drivers);
  if (!library) {
    fail("{}: there is no driver: {} cannot be loaded; {}, or use --device cpu", platform.name,
         platform.drivers.front(), platform.driver_advice);
  }
  const bool is_nvidia = platform.vendor == Vendor::nvidia;
#define PESTLE_COMMON(name, cuda, hip, parameters) name = (*library)[is_nvidia ? #cuda : #hip];
#define PESTLE_OWN(name, symbol, Result, parameters) name = (*library)[#symbol];
  PESTLE_DRIVER_CALLS(PESTLE_COMMON)
  if (is_nvidia) {
    PESTLE_CUDA_CALLS(PESTLE_OWN)
  } else {
    PESTLE_HIP_CALLS(PESTLE_OWN)
  }

  const int started = init(0);
  const int counted = count_devices(&devices);
  if (started == no_device || counted == no_device || (counted == success && devices == 0))
    fail("{}: the driver is installed, but there is no device; use --device cpu", platform.name);
  if (started != success || counted != success)
    fail("{}: the driver cannot start: {}", platform.name, describe(started != success ? started : counted));
}

std::string Driver::describe(int status) const {
  const char* text = nullptr;
  if (platform.vendor == Vendor::amd) {
    text = hip_error_text(status);
  } else if (cuda_error_text(status, &text) != success) {
    text = nullptr;
  }
  return fmt::format("{} (status {})", text == nullptr ? "unknown error" : text, status);
}

}  // namespace pestle::gpu
