// JSON as Hugging Face's tools write it.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace pestle {

/// Objects keep their keys in the order written, which chat templates depend on.
using Json = nlohmann::ordered_json;

/// Parses JSON, with Python's `Infinity`, `-Infinity` and `NaN`. Errors name `origin`, the line and the column.
Json parse_json(std::string_view text, std::string_view origin);

/// Also accepts a byte-order mark, and recognises a Git LFS pointer.
Json read_json_file(const std::filesystem::path& path);

}  // namespace pestle
