// The first picture or recording loads the libraries for it, so that text starts no slower.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace pestle::media {

struct Libraries {
  SharedLibrary load(const std::string& name, std::string_view package) const {
    // The system's own come first: they get its updates.
    if (std::optional<SharedLibrary> library = SharedLibrary::find({name, bundle}))
      return *std::move(library);
    fail("{} needs {}, which cannot be loaded; install the package {}", purpose, name, package);
  }

  const char* purpose;
  const char* bundle;  ///< In a wheel, it links copies of them all.
};

inline constexpr Libraries picture_libraries{"reading this picture", "libpestle_pictures.so"};
inline constexpr Libraries sound_libraries{"sound", "libpestle_sound.so"};

}  // namespace pestle::media
