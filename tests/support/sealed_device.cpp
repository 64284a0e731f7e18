#include "support/sealed_device.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace pestle::test {
namespace {

/// All bits set is NaN in every floating-point type.
constexpr std::byte rubbish{0xff};

struct Handle final : device::Buffer {
  explicit Handle(std::size_t index) : number(index) {}
  std::size_t number;
};

}  // namespace

SealedDevice::SealedDevice(cpu::CpuOptions options) : inner_(std::move(options)) { queue_.reserve(64); }

std::int64_t SealedDevice::packed_bytes(const device::MatrixFormat& format) const {
  return inner_.packed_bytes(format);
}

std::int64_t SealedDevice::cache_bytes_per_page(device::CacheType type, std::int64_t heads,
                                                std::int64_t head_size) const {
  return inner_.cache_bytes_per_page(type, heads, head_size);
}

std::unique_ptr<device::Buffer> SealedDevice::seal(std::unique_ptr<device::Buffer> buffer,
                                                   std::int64_t bytes) {
  buffers_.emplace_back(std::move(buffer), bytes);
  return std::make_unique<Handle>(buffers_.size() - 1);
}

device::Buffer* SealedDevice::unseal(const device::Buffer& handle, std::int64_t end) const {
  const auto& [buffer, bytes] = buffers_.at(dynamic_cast<const Handle&>(handle).number);
  if (end > bytes) fail("a copy ends at byte {} of a buffer of {}", end, bytes);
  return buffer.get();
}

std::unique_ptr<device::Buffer> SealedDevice::allocate(std::int64_t bytes) {
  std::unique_ptr<device::Buffer> buffer = inner_.allocate(bytes);
  inner_.upload(std::vector(bytes, rubbish), *buffer, 0);
  return seal(std::move(buffer), bytes);
}

std::unique_ptr<device::Buffer> SealedDevice::pack(std::span<const device::WeightSource> sources,
                                                   std::int64_t bytes, const Observer& observer) {
  return seal(inner_.pack(sources, bytes, observer), 0);
}

std::unique_ptr<device::Program> SealedDevice::load(std::vector<device::Kernel> kernels,
                                                    const device::Bindings& bindings) {
  device::Bindings unsealed = bindings;
  std::ranges::transform(bindings.buffers, unsealed.buffers.begin(),
                         [&](const device::Buffer* handle) { return unseal(*handle, 0); });
  return inner_.load(std::move(kernels), unsealed);
}

void SealedDevice::upload(std::span<const std::byte> from, device::Buffer& to, std::int64_t offset) {
  queue_.push_back({.buffer = unseal(to, offset + std::ssize(from)), .offset = offset, .from = from});
}

void SealedDevice::copy(device::Buffer& buffer, std::int64_t from, std::int64_t to, std::int64_t bytes) {
  queue_.push_back({.buffer = unseal(buffer, std::max(from, to) + bytes),
                    .offset = from,
                    .copy_to = to,
                    .copy_bytes = bytes});
}

void SealedDevice::launch(device::Program& program, const device::StepSize& size) {
  queue_.push_back({.program = &program, .size = size});
}

void SealedDevice::download(const device::Buffer& from, std::int64_t offset, std::span<std::byte> to) {
  std::ranges::fill(to, rubbish);
  queue_.push_back({.buffer = unseal(from, offset + std::ssize(to)), .offset = offset, .to = to});
}

void SealedDevice::finish() {
  for (const Command& command : queue_) {
    if (command.program != nullptr) inner_.launch(*command.program, command.size);
    if (!command.from.empty()) inner_.upload(command.from, *command.buffer, command.offset);
    if (command.copy_bytes > 0)
      inner_.copy(*command.buffer, command.offset, command.copy_to, command.copy_bytes);
    if (!command.to.empty()) inner_.download(*command.buffer, command.offset, command.to);
  }
  queue_.clear();
}

}  // namespace pestle::test
