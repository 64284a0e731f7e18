#include "base/file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/mapping_guard.hpp"
#include "base/memory_caps.hpp"
#include "base/utf8.hpp"

namespace pestle {
namespace {

/// A power of two, as is `first_read_bytes`, so that a buffer that doubles ends at this size.
constexpr std::size_t max_stream_bytes = std::size_t{256} << 20;
constexpr std::size_t first_read_bytes = 4096;

std::atomic<void (*)(const std::filesystem::path&)> read_watcher = nullptr;

int open_watched(const std::filesystem::path& path, int flags, mode_t mode) {
  if (const auto watcher = read_watcher.load(); watcher != nullptr && (flags & O_ACCMODE) == O_RDONLY)
    watcher(path);
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor < 0) fail("{}: cannot open: {}", path.string(), errno_text());
  return descriptor;
}

FileStamp stamp_of(const struct stat& status) {
  // Unsigned, so that a time of centuries hence wraps around.
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {status.st_ino, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/// 0 for a pipe or a device.
std::size_t size_within(std::size_t max_bytes, int descriptor, const std::string& name) {
  struct stat status{};
  const std::size_t size = ::fstat(descriptor, &status) == 0 ? status.st_size : 0;
  if (size > max_bytes) fail("{}: {} bytes is over the limit of {} bytes", name, size, max_bytes);
  return size;
}

}  // namespace

void watch_reads(void (*watcher)(const std::filesystem::path&)) { read_watcher = watcher; }

File::File(const std::filesystem::path& path, int flags, mode_t mode)
    : name_(path.string()), descriptor_(open_watched(path, flags, mode)) {}

File::File(int descriptor, std::string name) : name_(std::move(name)), descriptor_(descriptor) {}

File File::standard_input() {
  const int descriptor = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) fail("standard input: cannot read: {}", errno_text());
  return {descriptor, "standard input"};
}

File::~File() { ::close(descriptor_); }

std::size_t File::read_some(std::span<char> buffer) const {
  while (true) {
    const ssize_t count = ::read(descriptor_, buffer.data(), buffer.size());
    if (count >= 0) return count;
    if (errno != EINTR && errno != EAGAIN) fail("{}: cannot read: {}", name_, errno_text());
    // A parent may have left the stream non-blocking.
    pollfd request{.fd = descriptor_, .events = POLLIN};
    ::poll(&request, 1, -1);
  }
}

bool File::read_until(std::size_t size, std::string& content) const {
  std::size_t filled = content.size();
  content.resize(size);
  while (filled < size) {
    const std::size_t count = read_some(std::span(content).subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  content.resize(filled);
  return filled == size;
}

std::string File::read_rest(std::string content, std::size_t max_bytes) const {
  const std::size_t expected = size_within(max_bytes, descriptor_, name_);
  const std::size_t limit = expected > 0 ? max_bytes : std::min(max_bytes, max_stream_bytes);
  for (std::size_t size = std::max(expected + 1, 2 * first_read_bytes);; size *= 2) {
    if (!read_until(std::min(size, limit), content)) return content;
    if (size >= limit) break;
  }
  if (std::array<char, 1> more{}; read_some(more) > 0) fail("{}: over the limit of {} bytes", name_, limit);
  return content;
}

std::string File::read_all(std::size_t max_bytes) const { return read_rest({}, max_bytes); }

std::string File::read_text(std::size_t max_bytes) const {
  size_within(max_bytes, descriptor_, name_);
  std::string bytes;
  const bool has_more = read_until(std::min(first_read_bytes, max_bytes), bytes);
  // What is not text nearly always shows it at once, and may be huge.
  utf8::refuse_binary(bytes, name_);
  if (has_more) bytes = read_rest(std::move(bytes), max_bytes);
  return utf8::from_file_bytes(std::move(bytes), name_);
}

void File::write_all(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("{}: cannot write: {}", name_, errno_text());
    bytes = bytes.subspan(count);
  }
}

std::string read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  return File(path, O_RDONLY).read_all(max_bytes);
}

std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes) {
  return File(path, O_RDONLY).read_text(max_bytes);
}

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const File file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) fail("{}: cannot read: {}", path.string(), errno_text());
  if (!S_ISREG(status.st_mode)) fail("{}: not a regular file", path.string());
  stamp_ = stamp_of(status);
  version_ = fmt::format("{} {} {} {}", stamp_.inode, stamp_.size, stamp_.modified_ns, stamp_.changed_ns);
  if (status.st_size == 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) {
    const std::string cause = errno_text();
    fail("{}: cannot map {} bytes: {}{}{}", path.string(), size, cause, memory_cap_note(),
         address_space_cap() ? ", and counts a file even where it is not read" : "");
  }
  bytes_ = {static_cast<const std::byte*>(address), size};
  guard_ = std::make_unique<MappingGuard>(bytes_);
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

std::optional<FileStamp> MappedFile::stamp_now() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0 || status.st_ino != stamp_.inode) return std::nullopt;
  return stamp_of(status);
}

bool MappedFile::has_failed() const { return guard_ && guard_->has_failed(); }

void MappedFile::require_unchanged() const {
  const FileStamp now = stamp_now().value_or(stamp_);
  if (has_failed() || now.size != stamp_.size || now.modified_ns != stamp_.modified_ns)
    fail("{}: the file was cut short, changed or lost while it was being read", path_.string());
}

void MappedFile::release_pages() const {
  ::madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

void MappedFile::release_pages(std::span<const std::byte> part) const {
  const std::ptrdiff_t offset = part.data() - bytes_.data();
  const std::ptrdiff_t into_page = offset % ::sysconf(_SC_PAGESIZE);
  ::madvise(const_cast<std::byte*>(part.data() - into_page), part.size() + into_page, MADV_DONTNEED);
}

void MappedFile::prefer_huge_pages() const {
  ::madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_HUGEPAGE);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::filesystem::path user_cache_directory() {
  if (std::string xdg = environment("XDG_CACHE_HOME"); !xdg.empty()) return xdg;
  const std::filesystem::path home = environment("HOME");
  return home.empty() ? home : home / ".cache";
}

}  // namespace pestle
