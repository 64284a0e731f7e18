#pragma once

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

#include "gpu/emulator/machine.hpp"

namespace pestle::gpu::emulator {

/// A device's memory, or the host's pinned memory. It starts out as NaNs, so that a read before a write
/// shows.
class Allocations {
 public:
  /// Null if the host has no room.
  void* allocate(Size bytes) {
    // The gap keeps an access just past one allocation out of the next.
    void* const start = std::aligned_alloc(alignment, (bytes / alignment + 2) * alignment);
    if (start == nullptr) return nullptr;
    std::memset(start, 0xff, bytes);
    sizes_[reinterpret_cast<Size>(start)] = bytes;
    used_ += bytes;
    return start;
  }

  bool release(void* start) {
    const auto entry = sizes_.extract(reinterpret_cast<Size>(start));
    if (!entry) return false;
    used_ -= entry.mapped();
    std::free(start);
    return true;
  }

  /// The allocation that has all of those bytes.
  std::optional<Extent> find(Size address, Size bytes) const {
    auto after = sizes_.upper_bound(address);
    if (after == sizes_.begin()) return std::nullopt;
    const auto [start, size] = *--after;
    if (bytes > size || address - start > size - bytes) return std::nullopt;
    return Extent{start, start + size};
  }

  bool has(const void* address, Size bytes) const {
    return find(reinterpret_cast<Size>(address), bytes).has_value();
  }
  Size used() const { return used_; }

 private:
  static constexpr Size alignment = 256;

  std::map<Size, Size> sizes_;
  Size used_ = 0;
};

}  // namespace pestle::gpu::emulator
