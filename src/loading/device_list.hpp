// What `--device` can name on this machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pestle {

struct DeviceListing {
  std::string device;
  /// If it is not empty, the device cannot be used and the rest is not set.
  std::string problem;
  std::string model;
  std::string target;
  int processors = 0;
  std::uint64_t memory_bytes = 0;
  std::uint64_t free_bytes = 0;
  /// What compiles its fused regions, or why they are interpreted.
  std::string regions;
};

/// The CPU, and then every GPU. A vendor that has none gets one entry, with the reason.
std::vector<DeviceListing> list_devices();

}  // namespace pestle
