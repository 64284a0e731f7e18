// The file of one part of a page: three lines of text, and then the part's bytes as the device has them. The
// lines are the format's version, the file's own name, and the checksum of the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "engine/disk/sha256.hpp"
#include "engine/memory/page_pool.hpp"

namespace pestle::engine {

/// Every key depends on it. It must also change with a page's layout, and with how any kernel rounds.
inline constexpr std::string_view part_file_version = "pestle prefix cache 1";

std::string part_file_name(const Digest& key, Part part);
/// A name to write that file under until it is whole. Each call gives another.
std::string part_draft_name(std::string_view name);
bool is_part_file_name(std::string_view name);
bool is_part_draft_name(std::string_view name);

std::string part_file_header(std::string_view name, std::span<const std::byte> bytes);

struct PartFile {
  enum class State : std::uint8_t { sound, missing, damaged };

  /// Of a part that has so many bytes. A damaged file is removed.
  static PartFile read(const std::filesystem::path& path, std::int64_t part_bytes);

  /// Empty unless it is sound.
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(content)).subspan(header_bytes); }

  State state = State::missing;
  std::string content;
  std::size_t header_bytes = 0;
};

}  // namespace pestle::engine
