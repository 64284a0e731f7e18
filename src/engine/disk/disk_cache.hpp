// What a model and its draft share of a prefix cache on disk: the folder, and the thread that writes to it.
//
// The engine copies a new part out of its frames between steps, and never waits for the disk. If too many
// copies are waiting, the part stays in its frames as a *backlog*, and is copied later if it is still there.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "engine/disk/prefix_folder.hpp"
#include "pestle/common.hpp"

namespace pestle::engine {

struct PartToSave {
  std::string name;
  std::int64_t bytes = 0;
  PrefixFolder::Time used;
  /// It has just been computed, so its file is most likely missing, or else may be damaged.
  bool is_new = false;
  /// Copies it out of its frames, or returns false if it has left them. The engine is locked meanwhile.
  std::function<bool(std::span<std::byte>)> copy;
};

class DiskCache {
 public:
  static constexpr std::int64_t usual_waiting_bytes = 128 << 20;

  /// Throws if the directory cannot be used. The copies that wait to be written take at most
  /// `waiting_bytes`, or are just one.
  DiskCache(const std::filesystem::path& directory, std::uint64_t most_bytes, Observer observer,
            std::int64_t waiting_bytes = usual_waiting_bytes);
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  /// Flushes, so the engine's memory must outlive it.
  ~DiskCache();

  const PrefixFolder& folder() const { return folder_; }

  /// To be held while the engine's pages or device are in use. At other times the thread copies the backlog.
  std::unique_lock<std::mutex> lock_engine();
  /// These two are for the holder of that lock, with no step under way.
  void save(PartToSave part);
  void copy_backlog();
  /// Waits until all that can be written has been.
  void flush();

  void note_damage(const std::string& name);
  /// Tells the observer, on this thread, of the first damaged file and the first failure to write.
  void give_warnings();

 private:
  class Writer;

  /// It has no lock, which a fork could leave held.
  class OneWarning {
   public:
    void note(std::string message);
    void give(const Observer& observer);

   private:
    std::atomic<bool> is_noted_ = false;
    std::atomic<bool> is_due_ = false;
    std::string message_;
  };

  void abandon_writer_after_fork();

  PrefixFolder folder_;
  Observer observer_;
  std::int64_t waiting_bytes_;
  OneWarning damage_;
  OneWarning failure_;
  std::unique_ptr<Writer> writer_;
};

}  // namespace pestle::engine
