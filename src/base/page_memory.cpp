#include "base/page_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "base/error.hpp"
#include "base/memory_caps.hpp"

namespace pestle {

PageMemory::PageMemory(std::size_t bytes)
    : size_(bytes),
      mapped_bytes_(bytes + huge_page_bytes),
      mapping_(::mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  if (mapping_ == MAP_FAILED)
    fail("cannot reserve {} bytes of memory: {}{}", bytes, errno_text(), memory_cap_note());
  void* aligned = mapping_;
  std::size_t room = mapped_bytes_;
  data_ = static_cast<std::byte*>(std::align(huge_page_bytes, bytes, aligned, room));
  // Only a hint: streaming through small pages costs a TLB miss every 4 KiB.
  ::madvise(data_, bytes, MADV_HUGEPAGE);
}

PageMemory::~PageMemory() { ::munmap(mapping_, mapped_bytes_); }

void PageMemory::discard(std::size_t offset, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  void* start = data_ + offset;
  if (std::align(page, page, start, bytes) != nullptr) ::madvise(start, bytes / page * page, MADV_DONTNEED);
}

}  // namespace pestle
