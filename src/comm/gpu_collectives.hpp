#pragma once

#include <memory>

#include "comm/job.hpp"
#include "device/collectives.hpp"

namespace pestle::gpu {
class GpuDevice;
}  // namespace pestle::gpu

namespace pestle::comm {

/// Every rank calls it. They go through NCCL or RCCL on the device's queue; where that cannot be had, through
/// the host and MPI, with a warning. The device must outlive their last use.
std::unique_ptr<device::Collectives> make_gpu_collectives(Job& job, gpu::GpuDevice& device,
                                                          const Observer& observer);

}  // namespace pestle::comm
