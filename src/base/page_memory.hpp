#pragma once

#include <cstddef>

namespace pestle {

inline constexpr std::ptrdiff_t huge_page_bytes = 2 << 20;

/// Zeroed address space that takes physical memory only as it is written.
class PageMemory {
 public:
  explicit PageMemory(std::size_t bytes);
  PageMemory(const PageMemory&) = delete;
  PageMemory& operator=(const PageMemory&) = delete;
  ~PageMemory();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// Gives the system back the memory pages that lie wholly inside a range. They are zeros again.
  void discard(std::size_t offset, std::size_t bytes);

 private:
  std::size_t size_;
  std::size_t mapped_bytes_;
  void* mapping_;
  std::byte* data_ = nullptr;
};

}  // namespace pestle
