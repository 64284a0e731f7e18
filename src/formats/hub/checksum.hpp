#pragma once

#include <filesystem>
#include <string_view>

#include "pestle/common.hpp"

namespace pestle::hub {

/// The Hub's ETag is a git blob's SHA-1 for a small file, and the SHA-256 of a large one. A mirror's may be
/// neither.
bool is_checksum(std::string_view etag);

bool matches_checksum(const std::filesystem::path& path, std::string_view checksum, const Observer& observer);

}  // namespace pestle::hub
