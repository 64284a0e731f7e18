#pragma once

#include <cstddef>
#include <memory>

#include "base/page_memory.hpp"
#include "device/checked_file.hpp"
#include "device/device.hpp"

namespace pestle::device {

/// The host's own memory: fresh, or a mapped file that is never written.
class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(std::int64_t bytes) : memory_(std::make_unique<PageMemory>(bytes)) {}
  explicit HostBuffer(std::unique_ptr<CheckedFile> file) : file_(std::move(file)) {}

  std::byte* data() const { return memory_ ? memory_->data() : const_cast<std::byte*>(file_->data()); }
  const std::byte* host_data() const override { return data(); }
  void require_intact() const override {
    if (file_) file_->require_intact();
  }
  void discard(std::int64_t offset, std::int64_t bytes) override {
    if (memory_) memory_->discard(offset, bytes);
  }

 private:
  std::unique_ptr<PageMemory> memory_;
  std::unique_ptr<CheckedFile> file_;
};

}  // namespace pestle::device
