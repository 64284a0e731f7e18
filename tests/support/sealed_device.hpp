#pragma once

#include <utility>
#include <vector>

#include "cpu/cpu_device.hpp"

namespace pestle::test {

/// A device that behaves as a GPU may: its buffers start as rubbish and have no host address, and nothing
/// that is queued happens before `finish`. Code that reaches around the device interface gets NaN or an
/// error.
class SealedDevice final : public device::Device {
 public:
  explicit SealedDevice(cpu::CpuOptions options);

  device::Traits traits() const override { return inner_.traits(); }
  std::int64_t packed_bytes(const device::MatrixFormat& format) const override;
  std::int64_t cache_bytes_per_page(device::CacheType type, std::int64_t heads,
                                    std::int64_t head_size) const override;
  std::uint64_t memory_bytes() const override { return inner_.memory_bytes(); }

  std::unique_ptr<device::Buffer> allocate(std::int64_t bytes) override;
  std::unique_ptr<device::Buffer> pack(std::span<const device::WeightSource> sources, std::int64_t bytes,
                                       const Observer& observer) override;
  std::unique_ptr<device::Program> load(std::vector<device::Kernel> kernels,
                                        const device::Bindings& bindings) override;

  void upload(std::span<const std::byte> from, device::Buffer& to, std::int64_t offset) override;
  void copy(device::Buffer& buffer, std::int64_t from, std::int64_t to, std::int64_t bytes) override;
  void launch(device::Program& program, const device::StepSize& size) override;
  void download(const device::Buffer& from, std::int64_t offset, std::span<std::byte> to) override;
  void finish() override;

 private:
  /// An upload, a copy, a launch or a download, by which members are set.
  struct Command {
    device::Buffer* buffer = nullptr;
    std::int64_t offset = 0;
    std::span<const std::byte> from;
    std::span<std::byte> to;
    std::int64_t copy_to = 0;
    std::int64_t copy_bytes = 0;
    device::Program* program = nullptr;
    device::StepSize size;
  };

  std::unique_ptr<device::Buffer> seal(std::unique_ptr<device::Buffer> buffer, std::int64_t bytes);
  device::Buffer* unseal(const device::Buffer& handle, std::int64_t end) const;

  cpu::CpuDevice inner_;
  std::vector<std::pair<std::unique_ptr<device::Buffer>, std::int64_t>> buffers_;
  std::vector<Command> queue_;
};

}  // namespace pestle::test
