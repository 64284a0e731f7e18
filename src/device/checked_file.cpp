#include "device/checked_file.hpp"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.hpp"
#include "base/integers.hpp"
#include "base/page_memory.hpp"
#include "device/cache_files.hpp"

// Plain XXH3 is built for SSE2, which is slower than memory. This one takes the processor's widest vectors.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#define XXH_DISPATCH_DISABLE_REPLACE
#include <xxh_x86dispatch.h>
#undef XXH_DISPATCH_DISABLE_REPLACE
#define PESTLE_FASTEST_XXH3 XXH3_64bits_dispatch
#else
#define PESTLE_FASTEST_XXH3 XXH3_64bits
#endif

namespace pestle::device {
namespace {

std::atomic<int> damaged_file_count = 0;

}  // namespace

void Checksum::add(std::span<const std::byte> bytes, ThreadPool& pool, const Observer& observer) {
  const std::size_t first = hashes_.size();
  const std::int64_t blocks = ceil_div(std::ssize(bytes), huge_page_bytes);
  hashes_.resize(first + blocks);
  pool.run(blocks, [&](std::int64_t block, int /*thread*/) {
    if (observer.cancelled()) return;
    const std::span<const std::byte> rest = bytes.subspan(block * huge_page_bytes);
    hashes_[first + block] = PESTLE_FASTEST_XXH3(rest.data(), std::min(std::ssize(rest), huge_page_bytes));
  });
  observer.throw_if_cancelled();
}

std::string Checksum::text() const {
  return digest({reinterpret_cast<const char*>(hashes_.data()), hashes_.size() * sizeof(std::uint64_t)});
}

CheckedFile::CheckedFile(std::unique_ptr<MappedFile> file, std::int64_t bytes)
    : file_(std::move(file)), bytes_(bytes), checked_stamp_(file_->stamp()) {}

bool CheckedFile::matches_checksum(ThreadPool& pool, const Observer& observer) const {
  Checksum checksum;
  checksum.add(file_->bytes().first(bytes_), pool, observer);
  const std::string text = checksum.text();
  return std::ranges::equal(file_->bytes().subspan(bytes_, text.size()), std::as_bytes(std::span(text)));
}

CheckedFile::~CheckedFile() {
  if (is_damaged_) --damaged_file_count;
}

bool CheckedFile::any_is_damaged() { return damaged_file_count > 0; }

bool CheckedFile::has_changed() const {
  const FileStamp stamp = file_->stamp_now().value_or(checked_stamp_);
  if (stamp.size != checked_stamp_.size || file_->has_failed()) return true;
  if (stamp == checked_stamp_) return false;
  // A backup or a chmod changes only the times.
  ThreadPool this_thread(1);
  if (!matches_checksum(this_thread, {})) return true;
  checked_stamp_ = stamp;
  return false;
}

void CheckedFile::require_intact() const {
  const std::scoped_lock lock(mutex_);
  if (!is_damaged_ && !has_changed()) return;
  if (!std::exchange(is_damaged_, true)) ++damaged_file_count;
  fail(
      "{}: these packed weights were cut short, changed or lost while in use; loading the model again "
      "rebuilds them",
      file_->path().string());
}

}  // namespace pestle::device

#undef PESTLE_FASTEST_XXH3
