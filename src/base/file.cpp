#include "base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace pestle {

File::File(const std::filesystem::path& path, int flags)
    : name_(path.string()), descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail("{}: cannot open: {}", name_, errno_text());
}

File::~File() { ::close(descriptor_); }

std::string File::read_all(std::size_t max_bytes) const {
  struct stat status{};
  const std::size_t expected = ::fstat(descriptor_, &status) == 0 ? status.st_size : 0;
  if (expected > max_bytes) fail("{}: {} bytes is over the limit of {} bytes", name_, expected, max_bytes);
  std::string content(expected + 4096, '\0');
  std::size_t size = 0;
  while (true) {
    const ssize_t count = ::read(descriptor_, content.data() + size, content.size() - size);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("{}: cannot read: {}", name_, errno_text());
    size += count;
    if (size > max_bytes) fail("{}: over the limit of {} bytes", name_, max_bytes);
    if (size == content.size()) content.resize(size + std::min(size - 1, max_bytes - size) + 1);
  }
  content.resize(size);
  return content;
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
  return utf8::from_file_bytes(read_file(path, max_bytes), path.string());
}

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const File file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) fail("{}: cannot read: {}", path.string(), errno_text());
  if (!S_ISREG(status.st_mode)) fail("{}: not a regular file", path.string());
  version_ = fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                         status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  if (status.st_size == 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) {
    fail("{}: cannot map {} bytes: {}{}", path.string(), size, errno_text(),
         errno == ENOMEM
             ? "; a limit on address space, as from ulimit -v, counts a file even where it is not read"
             : "");
  }
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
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
