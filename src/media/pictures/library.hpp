#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace pestle::media {

inline SharedLibrary load_picture_library(const std::string& name, std::string_view package) {
  // In a wheel, the second links copies of them all. The system's own come first: they get its updates.
  if (std::optional<SharedLibrary> library = SharedLibrary::find({name, "libpestle_pictures.so"}))
    return *std::move(library);
  fail("reading this picture needs {}, which cannot be loaded; install the package {}", name, package);
}

}  // namespace pestle::media
