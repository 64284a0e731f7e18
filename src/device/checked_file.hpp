// A mapped file whose every byte is held to a checksum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "base/thread_pool.hpp"
#include "pestle/common.hpp"

namespace pestle::device {

/// A digest of the hashes of 2 MiB blocks, which lets threads share the work.
class Checksum {
 public:
  /// All calls but the last must give whole blocks.
  void add(std::span<const std::byte> bytes, ThreadPool& pool, const Observer& observer);
  std::string text() const;

 private:
  std::vector<std::uint64_t> hashes_;
};

/// Its first `bytes` are followed by their checksum.
class CheckedFile {
 public:
  CheckedFile(std::unique_ptr<MappedFile> file, std::int64_t bytes);
  CheckedFile(const CheckedFile&) = delete;
  CheckedFile& operator=(const CheckedFile&) = delete;
  ~CheckedFile();

  /// Whether `require_intact` has thrown for any file that the process still has mapped.
  static bool any_is_damaged();

  const std::byte* data() const { return file_->bytes().data(); }
  /// Reads it all.
  bool matches_checksum(ThreadPool& pool, const Observer& observer) const;
  /// Throws if the file has been cut or changed since it matched. That takes one stat(2), unless its times
  /// differ.
  void require_intact() const;

 private:
  bool has_changed() const;

  std::unique_ptr<MappedFile> file_;
  std::int64_t bytes_;
  mutable std::mutex mutex_;
  mutable FileStamp checked_stamp_;
  mutable bool is_damaged_ = false;
};

}  // namespace pestle::device
