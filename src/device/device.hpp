// What a back end provides. Buffers are opaque and work is queued, as a GPU needs them to be.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.hpp"
#include "device/kernel.hpp"
#include "pestle/common.hpp"

namespace pestle::device {

/// Memory that only its device can read.
class Buffer {
 public:
  virtual ~Buffer() = default;
};

/// Kernels that a device has bound to their buffers, with all the working memory that they need.
class Program {
 public:
  virtual ~Program() = default;

  /// From now on, a launch also writes when each kernel ended, in seconds from its start. Empty to stop that.
  virtual void time_kernels(std::span<double> ends) = 0;
  /// Where `Space::array` lies in the host's memory, for the launches that follow.
  virtual void use_arrays(std::span<std::byte* const> arrays) = 0;
};

using Bindings = std::array<Buffer*, space_count>;

/// A matrix to pack, and the constants whose rows it is made of.
struct WeightSource {
  WeightMatrix matrix;
  std::vector<ir::Constant> parts;
  /// For quantizing: estimates each input's mean square. That reads other weights, so it is put off until
  /// needed, and tells of each matrix that it has read.
  std::function<std::vector<double>(ThreadPool&, FunctionRef<void(const ir::Constant&)> on_read)> input_power;
  /// Changes with whatever the estimate depends on, matrices aside.
  std::size_t input_power_version = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  // What the compiler asks, to lay out the buffers.
  virtual std::int64_t packed_bytes(const MatrixFormat& format) const = 0;
  virtual std::int64_t cache_bytes_per_page(CacheType type, std::int64_t heads,
                                            std::int64_t head_size) const = 0;
  virtual std::uint64_t memory_bytes() const = 0;

  /// Takes physical memory only as it is written, where the device can.
  virtual std::unique_ptr<Buffer> allocate(std::int64_t bytes) = 0;
  /// A read-only buffer of `bytes`, with each matrix at its offset.
  virtual std::unique_ptr<Buffer> pack(std::span<const WeightSource> sources, std::int64_t bytes,
                                       const Observer& observer) = 0;
  /// The buffers must outlive the program.
  virtual std::unique_ptr<Program> load(std::vector<Kernel> kernels, const Bindings& buffers) = 0;

  // The queue. Work runs in order and allocates nothing; host memory must be left alone until `finish`
  // returns.
  virtual void upload(std::span<const std::byte> from, Buffer& to, std::int64_t offset) = 0;
  /// Between two ranges of one buffer that do not overlap.
  virtual void copy(Buffer& buffer, std::int64_t from, std::int64_t to, std::int64_t bytes) = 0;
  virtual void launch(Program& program, const StepSize& size) = 0;
  virtual void download(const Buffer& from, std::int64_t offset, std::span<std::byte> to) = 0;
  virtual void finish() = 0;
};

}  // namespace pestle::device
