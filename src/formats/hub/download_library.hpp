// Loading libcurl and its dependencies takes longer than the rest of a warm start, so it waits for a
// download.
#pragma once

#include <string_view>

#include "base/shared_library.hpp"

namespace pestle::hub {

inline SharedLibrary load_download_library(std::vector<std::string> names, std::string_view package) {
  // In a wheel, this links copies of libcurl and libcrypto. The system's own come first: they get its
  // updates.
  names.emplace_back("libpestle_download.so");
  if (std::optional<SharedLibrary> library = SharedLibrary::find(names)) return *std::move(library);
  fail("downloading needs {}, which cannot be loaded; install the package {}", names.front(), package);
}

}  // namespace pestle::hub
