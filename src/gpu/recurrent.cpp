#include "base/error.hpp"
#include "gpu/operations.hpp"

namespace pestle::gpu {

Launcher bind(const device::CausalConvolution& /*convolution*/, const device::Kernel& /*kernel*/,
              Binder& /*binder*/) {
  fail("recurrent layers do not run on a GPU");
}

Launcher bind(const device::Recurrence& /*recurrence*/, const device::Kernel& /*kernel*/,
              Binder& /*binder*/) {
  fail("recurrent layers do not run on a GPU");
}

}  // namespace pestle::gpu
