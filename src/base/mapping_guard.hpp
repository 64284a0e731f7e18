// Reading a mapped file that has been cut short, or whose disk fails, raises SIGBUS.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "base/slot_list.hpp"

namespace pestle {

/// While it lives, such a read turns the mapping into zeros and goes on. The reader must ask `has_failed`
/// before it trusts a result. Every other SIGBUS goes to the handler that the host program had.
class MappingGuard {
 public:
  struct Mapping {
    std::atomic<const std::byte*> begin = nullptr;
    std::atomic<std::size_t> size = 0;
    std::atomic<bool> has_failed = false;
  };

  explicit MappingGuard(std::span<const std::byte> mapping);
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;
  ~MappingGuard();

  bool has_failed() const { return slot_.has_failed; }

 private:
  SlotList<Mapping>::Slot& slot_;
};

}  // namespace pestle
