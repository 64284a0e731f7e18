// JSON as Hugging Face's tools write it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace pestle {

/// Objects keep their keys in the order written, which chat templates depend on.
using Json = nlohmann::ordered_json;

inline constexpr std::size_t max_json_bytes = std::size_t{256} << 20;
inline constexpr std::size_t max_json_depth = 128;

/// Parses JSON, with Python's `Infinity`, `-Infinity` and `NaN`. Errors name `origin`, the line and the
/// column. As in Python, a repeated key keeps its first place and its last value.
Json parse_json(std::string_view text, std::string_view origin);

/// Also accepts a byte-order mark, and recognises a Git LFS pointer.
Json read_json_file(const std::filesystem::path& path);

/// The text that `read_json_file` parses, for callers with a parser of their own.
std::string read_json_text(const std::filesystem::path& path);

}  // namespace pestle
