#include "engine/disk/prefix_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/draft_file.hpp"
#include "base/error.hpp"
#include "base/integers.hpp"
#include "device/cache_files.hpp"
#include "engine/disk/part_file.hpp"

namespace pestle::engine {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Time = PrefixFolder::Time;

constexpr std::string_view own_folder_name = "pestle-prefixes";
constexpr std::string_view ledger_name = "ledger";
/// A file takes whole blocks of the disk.
constexpr std::int64_t block_bytes = 4096;
/// More than any disk has, and little enough that sums of it cannot overflow.
constexpr std::uint64_t unbounded_bytes = std::uint64_t{1} << 60;

/// Lets one process at a time count, add and remove files.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& path) : folder_(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW) {
    // The holder may have been stopped, as by Ctrl-Z.
    const auto deadline = std::chrono::steady_clock::now() + 5s;
    while (::flock(folder_.descriptor(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) fail("{}: cannot lock: {}", path.string(), errno_text());
      if (std::chrono::steady_clock::now() > deadline)
        fail("{}: another process keeps it locked", path.string());
      std::this_thread::sleep_for(1ms);
    }
  }
  /// Closing it is not enough if a fork has a copy.
  ~FolderLock() { ::flock(folder_.descriptor(), LOCK_UN); }

 private:
  File folder_;
};

/// The folder must be locked.
class Ledger {
 public:
  explicit Ledger(const fs::path& folder)
      : path_(folder / ledger_name), file_(path_, O_RDWR | O_CREAT | O_NOFOLLOW, owner_only) {}

  /// Nothing if it is new or damaged.
  std::optional<std::int64_t> read() const {
    std::array<char, 64> text{};
    if (::pread(file_.descriptor(), text.data(), text.size() - 1, 0) <= 0) return std::nullopt;
    const std::uint64_t bytes = std::strtoull(text.data(), nullptr, 10);
    if (bytes > unbounded_bytes || line_for(bytes) != text.data()) return std::nullopt;
    return bytes;
  }

  void write(std::int64_t bytes) const {
    const std::string line = line_for(bytes);
    if (::pwrite(file_.descriptor(), line.data(), line.size(), 0) != std::ssize(line) ||
        ::ftruncate(file_.descriptor(), std::ssize(line)) != 0)
      fail("{}: cannot write: {}", path_.string(), errno_text());
  }

 private:
  static std::string line_for(std::uint64_t bytes) {
    return fmt::format("{:020} {}\n", bytes, device::digest(std::to_string(bytes)));
  }

  fs::path path_;
  File file_;
};

struct ListedFile {
  std::string name;
  std::int64_t bytes = 0;
  Time used;
};

/// A time to come is from before the clock was set back. It counts as long ago, or the file would never go.
Time last_use(const struct stat& status) {
  const std::time_t soon = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now() + 1min);
  if (status.st_mtim.tv_sec < 0 || status.st_mtim.tv_sec > soon) return {};
  return Time(std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec));
}

/// The cache's own files, the least recently used first. Drafts are removed if their writer is gone, and come
/// last otherwise.
std::vector<ListedFile> list_files(const fs::path& folder) {
  std::vector<ListedFile> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    const bool is_draft = is_part_draft_name(name);
    if (!is_draft && !is_part_file_name(name)) continue;
    if (is_draft) DraftFile::remove_if_abandoned(entry.path());
    struct stat status{};
    if (::lstat(entry.path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    files.push_back(
        {std::move(name), round_up(status.st_size, block_bytes), is_draft ? Time::max() : last_use(status)});
  }
  std::ranges::sort(files, {}, &ListedFile::used);
  return files;
}

bool set_last_use(const fs::path& file, Time used) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(used);
  const timespec time{seconds.time_since_epoch().count(), std::chrono::nanoseconds(used - seconds).count()};
  const std::array times{time, time};
  return ::utimensat(AT_FDCWD, file.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0;
}

/// Also checks that the process may write a file of this size.
void prepare_own_folder(const fs::path& path, std::int64_t file_bytes) {
  device::prepare_cache_folder(path, file_bytes);
  struct stat status{};
  // Whoever could put files there would choose what the model remembers of a prompt.
  if (::lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid())
    fail("{}: this is a link, or another user's folder", path.string());
  const mode_t own_mode = status.st_mode & S_IRWXU;
  if (((status.st_mode & ACCESSPERMS) != own_mode && ::chmod(path.c_str(), own_mode) != 0) ||
      ::access(path.c_str(), R_OK | W_OK | X_OK) != 0)
    fail("{}: cannot write: {}", path.string(), errno_text());
}

}  // namespace

fs::path PrefixFolder::prepare(const fs::path& directory) {
  try {
    fs::path path = fs::absolute(directory) / own_folder_name;
    prepare_own_folder(path, 0);
    return path;
  } catch (const std::exception& error) {
    fail("--prefix-cache cannot use {}: {}", directory.string(), error.what());
  }
}

PrefixFolder::PrefixFolder(const fs::path& directory, std::uint64_t most_bytes)
    : path_(prepare(directory)),
      most_bytes_(static_cast<std::int64_t>(std::min(most_bytes, unbounded_bytes))) {}

bool PrefixFolder::has(const std::string& name) const {
  std::error_code missing;
  return fs::is_regular_file(fs::symlink_status(path_of(name), missing));
}

bool PrefixFolder::touch(const std::string& name, Time used) const {
  return has(name) && set_last_use(path_of(name), used);
}

/// Disposable files must not take the last of the disk. It is negative if they should give some back.
std::int64_t PrefixFolder::spare_disk_bytes() const {
  const fs::space_info space = fs::space(path_);
  // Some file systems in memory report no size.
  if (space.capacity == 0) return most_bytes_;
  return static_cast<std::int64_t>(std::min<std::uint64_t>(space.available, unbounded_bytes)) -
         static_cast<std::int64_t>(std::min<std::uint64_t>(space.capacity / 20, 256 << 20));
}

/// Removes files that were last used before that time, until so many more bytes fit. Returns the bytes that
/// are left, with the ledger's.
std::int64_t PrefixFolder::make_room(std::int64_t bytes, Time before) const {
  const std::vector<ListedFile> files = list_files(path_);
  std::int64_t total = block_bytes;
  for (const ListedFile& file : files) total += file.bytes;
  const std::int64_t limit = std::min(most_bytes_, total + spare_disk_bytes());
  if (total + bytes <= limit) return total;
  for (const ListedFile& file : files) {
    // A little more than is needed, or every write would list the folder.
    if (total + bytes <= limit - limit / 32 || file.used >= before) break;
    if (::unlink(path_of(file.name).c_str()) == 0 || errno == ENOENT) total -= file.bytes;
  }
  return total;
}

void PrefixFolder::tidy() const {
  const FolderLock lock(path_);
  const std::int64_t total = make_room(0, Time::max());
  if (total > block_bytes || has(std::string(ledger_name))) Ledger(path_).write(total);
}

bool PrefixFolder::write(const std::string& name, std::span<const std::byte> bytes, Time used) const {
  const std::string header = part_file_header(name, bytes);
  const std::int64_t size = std::ssize(header) + std::ssize(bytes);
  const std::int64_t needed = round_up(size, block_bytes);
  if (block_bytes + needed > most_bytes_) return false;
  // Again, since the folder is disposable too.
  prepare_own_folder(path_, size);
  const fs::path draft_path = path_of(part_draft_name(name));
  std::optional<DraftFile> draft;
  {
    const FolderLock lock(path_);
    const Ledger ledger(path_);
    std::optional<std::int64_t> total = ledger.read();
    if (!total || *total + needed > most_bytes_ || needed > spare_disk_bytes()) {
      total = make_room(needed, used);
      if (needed > spare_disk_bytes()) fail("{}: the disk is nearly full", path_.string());
      if (*total + needed > most_bytes_) return false;
    }
    ledger.write(*total + needed);
    // It has its whole size from the start, for whoever lists the folder meanwhile.
    if (::ftruncate(draft.emplace(draft_path, owner_only).file().descriptor(), size) != 0)
      fail("{}: cannot write: {}", draft_path.string(), errno_text());
  }
  // Nothing is synced: what a power cut damages fails its checksum.
  draft->file().write_all(std::as_bytes(std::span(header)));
  draft->file().write_all(bytes);
  set_last_use(draft_path, used);
  // A listing can miss a file that is renamed under it.
  const FolderLock lock(path_);
  draft->publish(path_of(name));
  return true;
}

}  // namespace pestle::engine
