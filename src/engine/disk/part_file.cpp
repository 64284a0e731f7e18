#include "engine/disk/part_file.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <exception>
#include <random>
#include <utility>

#include "base/file.hpp"
#include "device/cache_files.hpp"

namespace pestle::engine {
namespace {

constexpr std::size_t key_digits = 2 * sizeof(Digest);
/// By `Part`.
constexpr std::array<std::string_view, 3> part_endings{".kv", ".window", ".state"};
constexpr std::string_view draft_ending = ".draft";

/// Empty unless the name starts with a key.
std::string_view ending_of(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == key_digits ? name.substr(key_digits) : "";
}

}  // namespace

std::string part_file_name(const Digest& key, Part part) {
  return fmt::format("{:02x}{}", fmt::join(key, ""), part_endings.at(static_cast<std::size_t>(part)));
}

std::string part_draft_name(std::string_view name) {
  return fmt::format("{}{:08x}{}", name.substr(0, key_digits - 8), std::random_device{}(), draft_ending);
}

bool is_part_file_name(std::string_view name) {
  return std::ranges::count(part_endings, ending_of(name)) > 0;
}

bool is_part_draft_name(std::string_view name) { return ending_of(name) == draft_ending; }

std::string part_file_header(std::string_view name, std::span<const std::byte> bytes) {
  return fmt::format("{}\n{}\n{}\n", part_file_version, name,
                     device::digest({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

PartFile PartFile::read(const std::filesystem::path& path, std::int64_t part_bytes) {
  const std::string name = path.filename();
  PartFile found{.state = State::sound, .header_bytes = part_file_header(name, {}).size()};
  const std::size_t size = found.header_bytes + part_bytes;
  try {
    // For writing too, so that `watch_reads` does not remember every file as an input of the run.
    const File file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    struct stat status{};
    if (::fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
    if (std::cmp_equal(status.st_size, size)) found.content = file.read_all(size);
  } catch (const std::exception&) {
    return {};
  }
  if (found.content.size() == size && found.content.starts_with(part_file_header(name, found.bytes())))
    return found;
  ::unlink(path.c_str());
  return {.state = State::damaged};
}

}  // namespace pestle::engine
