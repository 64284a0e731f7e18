// Reading, mapping and writing files, with errors that name them.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace pestle {

class MappingGuard;

/// An open file descriptor and the name to report it by.
class File {
 public:
  /// `flags` and `mode` are those of open(2).
  File(const std::filesystem::path& path, int flags, mode_t mode = 0666);
  static File standard_input();
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  /// Reads to the end, and refuses more than `max_bytes`. From a pipe or a device, whose size shows only as
  /// it fills memory, it also refuses more than 256 MiB.
  std::string read_all(std::size_t max_bytes) const;
  /// Reads UTF-8, or UTF-16 with a byte-order mark, and returns valid UTF-8 without the mark.
  std::string read_text(std::size_t max_bytes) const;
  void write_all(std::span<const std::byte> bytes) const;

 private:
  File(int descriptor, std::string name);

  std::size_t read_some(std::span<char> buffer) const;
  /// Appends to `content` until it has `size` bytes, and returns false if the file ends first.
  bool read_until(std::size_t size, std::string& content) const;
  std::string read_rest(std::string content, std::size_t max_bytes) const;

  std::string name_;
  int descriptor_;
};

/// From now on, `watcher` is told of each file that the process opens for reading, and may throw to refuse
/// it.
void watch_reads(void (*watcher)(const std::filesystem::path&));

inline constexpr std::size_t no_size_limit = std::numeric_limits<std::size_t>::max();

std::string read_file(const std::filesystem::path& path, std::size_t max_bytes = no_size_limit);

/// As `File::read_text`.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes = no_size_limit);

/// It differs after any write to a file.
struct FileStamp {
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;

  bool operator==(const FileStamp&) const = default;
};

/// A whole file, mapped read-only. If it is cut short meanwhile, or its disk fails, it reads as zeros, so
/// what is computed from it counts only after `require_unchanged` or `has_failed`.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// From when it was mapped.
  const FileStamp& stamp() const { return stamp_; }
  /// The same, as text.
  const std::string& version() const { return version_; }
  /// Nothing if the file has been removed or replaced, which leaves the mapping as it was.
  std::optional<FileStamp> stamp_now() const;
  /// Whether a read has found part of it gone.
  bool has_failed() const;
  /// Throws if that is so, or if the file has been written to.
  void require_unchanged() const;
  /// Takes the pages read so far out of the process's resident set; they are read again on demand.
  void release_pages() const;
  void release_pages(std::span<const std::byte> part) const;
  /// Asks that whatever must be read from disk come in huge pages, which stream faster.
  void prefer_huge_pages() const;

 private:
  std::filesystem::path path_;
  std::span<const std::byte> bytes_;
  FileStamp stamp_;
  std::string version_;
  std::unique_ptr<MappingGuard> guard_;
};

/// An environment variable's value; empty if it is not set.
std::string environment(const char* name);

/// `XDG_CACHE_HOME`, else `~/.cache`; empty if there is no home.
std::filesystem::path user_cache_directory();

}  // namespace pestle
