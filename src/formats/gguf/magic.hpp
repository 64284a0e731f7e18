// A GGUF file is known by its first bytes, since some programs store it under a name with no ending.
#pragma once

#include <string_view>

#include "base/file.hpp"

namespace pestle::gguf {

inline constexpr std::string_view magic = "GGUF";

inline bool is_gguf(const MappedFile* file) {
  return file != nullptr &&
         std::string_view(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size())
             .starts_with(magic);
}

}  // namespace pestle::gguf
