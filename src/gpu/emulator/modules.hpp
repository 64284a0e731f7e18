// An emulated GPU's code is a shared library for the host.
#pragma once

#include <string>

#include "gpu/emulator/state.hpp"

namespace pestle::gpu::emulator {

/// Null if it is not such a library, or is for another GPU. `dlsym` finds its kernels.
void* load_library(const void* image, const Gpu& gpu);

struct Compiled {
  std::string code;  ///< Empty if the compiler failed.
  std::string log;
};

/// With the compiler that built the emulator.
Compiled compile_library(const std::string& source, const Gpu& gpu);

}  // namespace pestle::gpu::emulator
