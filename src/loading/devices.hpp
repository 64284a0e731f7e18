// From `LoadOptions` to a device.
#pragma once

#include <cstdint>
#include <memory>

#include "device/device.hpp"
#include "pestle/model.hpp"

namespace pestle {
namespace cpu {
class CpuDevice;
}  // namespace cpu

enum class Workload : std::uint8_t { model, array_program };

/// `auto` is the CPU, until a vendor's GPUs have passed scripts/gpu-check.sh on real hardware.
bool names_gpu(const LoadOptions& options);

/// Both check the options first.
std::unique_ptr<device::Device> open_device(const LoadOptions& options, Workload workload = Workload::model);
std::unique_ptr<cpu::CpuDevice> open_cpu(const LoadOptions& options, Workload workload = Workload::model);

/// Refuses options that no model could load with. Loading does so too, but `kind_of` may download first.
void check_options(const LoadOptions& options);

}  // namespace pestle
