// Where each vendor's libraries are found, and what `--device` calls them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::gpu {

enum class Vendor : std::uint8_t { nvidia, amd };

struct Platform {
  Vendor vendor = Vendor::nvidia;
  std::string name;
  // Libraries, of which the first that loads is used.
  std::vector<std::string> drivers;
  std::vector<std::string> compilers;
  std::vector<std::string> markers;
  std::vector<std::string> collectives;
  std::string driver_advice;
  std::string compiler_name;
  /// Before the names of its targets, so that the emulator gets code of its own.
  std::string target_prefix;
};

const Platform& platform_of(Vendor vendor);

struct DeviceName {
  const Platform* platform = nullptr;
  int ordinal = 0;
  std::string text;
};

/// Takes `cuda[:N]` or `hip[:N]`, or one of `emulated_devices`. It loads nothing.
DeviceName parse_device(std::string_view text);

/// None, but in test builds.
std::vector<DeviceName> emulated_devices();

}  // namespace pestle::gpu
