// The small files that Pestle's cache keeps beside packed weights, each kind in a folder of its own.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "base/function_ref.hpp"
#include "pestle/storage.hpp"

namespace pestle::device {

/// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

/// Creates it, for its owner alone, and throws if the process may not write a file of this size.
void prepare_cache_folder(const std::filesystem::path& folder, std::uint64_t file_bytes);

/// The file is replaced whole or not at all, and only its owner can read it.
void write_cache_file(const std::filesystem::path& file, std::string_view bytes);
void write_cache_file(const std::filesystem::path& file, std::uint64_t most_bytes,
                      FunctionRef<void(const File&)> write);

std::vector<CacheEntry> list_cache_files(const std::filesystem::path& folder, std::string_view ending,
                                         const std::string& source);

}  // namespace pestle::device
