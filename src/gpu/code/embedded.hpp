// What the build put inside the library: code objects, their compilers' reports, and the kernels' source.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace pestle::gpu {

struct EmbeddedFile {
  const char* name;  ///< Such as `sm_90.code`, `gfx90a.report` or `simt.hpp`.
  const char* begin;
  const char* end;  ///< A zero byte lies there.
};

std::span<const EmbeddedFile> embedded_files();
std::optional<std::string_view> find_embedded(std::string_view name);

/// The source, with the kernels' own headers in the place of the lines that include them.
std::string with_headers(std::string_view source);

}  // namespace pestle::gpu
