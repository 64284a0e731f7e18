// Reading, mapping and writing files, with errors that name them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <string_view>

namespace pestle {

/// An open file descriptor and the name to report it by.
class File {
 public:
  /// `flags` are those of open(2).
  File(const std::filesystem::path& path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  /// Reads to the end, which may be a pipe's, and refuses more than `max_bytes`.
  std::string read_all(std::size_t max_bytes) const;
  void write_all(std::span<const std::byte> bytes) const;

 private:
  std::string name_;
  int descriptor_;
};

inline constexpr std::size_t no_size_limit = std::numeric_limits<std::size_t>::max();

std::string read_file(const std::filesystem::path& path, std::size_t max_bytes = no_size_limit);

/// Reads UTF-8, or UTF-16 with a byte-order mark, and returns valid UTF-8 without the mark.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes = no_size_limit);

/// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// The file's inode, size and times of change: it differs after any write.
  const std::string& version() const { return version_; }
  /// Takes the pages read so far out of the process's resident set; they are read again on demand.
  void release_pages() const;
  void release_pages(std::span<const std::byte> part) const;
  /// Asks that whatever must be read from disk come in huge pages, which stream faster.
  void prefer_huge_pages() const;

 private:
  std::filesystem::path path_;
  std::span<const std::byte> bytes_;
  std::string version_;
};

/// An environment variable's value; empty if it is not set.
std::string environment(const char* name);

/// `XDG_CACHE_HOME`, else `~/.cache`; empty if there is no home.
std::filesystem::path user_cache_directory();

}  // namespace pestle
