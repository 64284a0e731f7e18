// How tests steer and watch the emulator. Each setting is read whenever it is used.
#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

namespace pestle::gpu::emulator {

/// The variable PESTLE_EMULATOR_`name`, or an empty string.
inline std::string setting(const std::string& name) {
  const char* const value = std::getenv(("PESTLE_EMULATOR_" + name).c_str());
  return value == nullptr ? "" : value;
}

/// Adds a line to the file that PESTLE_EMULATOR_LOG names.
inline void log(const char* action, const std::string& detail) {
  if (const std::string file = setting("LOG"); !file.empty())
    std::ofstream(file, std::ios::app) << action << ' ' << detail << '\n';
}

}  // namespace pestle::gpu::emulator
