// The libraries for sound are loaded by the first recording, so that text starts no slower.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/shared_library.hpp"

namespace pestle::media {

inline SharedLibrary load_sound_library(const std::string& name, std::string_view package) {
  // In a wheel, the second links copies of them all.
  if (std::optional<SharedLibrary> library = SharedLibrary::find({name, "libpestle_sound.so"}))
    return *std::move(library);
  fail("sound needs {}, which cannot be loaded; install the package {}", name, package);
}

}  // namespace pestle::media
