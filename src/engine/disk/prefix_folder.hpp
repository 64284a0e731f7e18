// The files of a prefix cache, under one bound for all the processes and models that share them.
//
// A file's modification time says when it was last used. A small *ledger* has the bytes of them all, so that
// the folder is listed only when it is full. The ledger grows before a file does, so a kill leaves it too
// high and never too low.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace pestle::engine {

class PrefixFolder {
 public:
  using Time = std::chrono::system_clock::time_point;

  /// Creates a folder of its own in `directory`, and returns it. Throws if that cannot be used.
  static std::filesystem::path prepare(const std::filesystem::path& directory);

  PrefixFolder(const std::filesystem::path& directory, std::uint64_t most_bytes);

  std::filesystem::path path_of(const std::string& name) const { return path_ / name; }
  bool has(const std::string& name) const;
  /// Notes that the file was used then. Returns false if there is none.
  bool touch(const std::string& name, Time used) const;
  /// Makes room by removing files that were used earlier, and returns false if those are too few. Throws if
  /// the disk is full or fails.
  bool write(const std::string& name, std::span<const std::byte> bytes, Time used) const;
  /// Removes the drafts of processes that were killed, and what is over the bound.
  void tidy() const;

 private:
  std::int64_t spare_disk_bytes() const;
  std::int64_t make_room(std::int64_t bytes, Time before) const;

  std::filesystem::path path_;
  std::int64_t most_bytes_;
};

}  // namespace pestle::engine
