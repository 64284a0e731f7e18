// What a back end provides. Buffers are opaque and work is queued, as a GPU needs them to be.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "device/collectives.hpp"
#include "device/kernel.hpp"
#include "pestle/common.hpp"

namespace pestle::device {

/// Memory on a device.
class Buffer {
 public:
  virtual ~Buffer() = default;

  /// Throws if the buffer is a mapped file that has been damaged, so that what was read from it may be wrong.
  virtual void require_intact() const {}
  /// Null unless the host can read it where it is.
  virtual const std::byte* host_data() const { return nullptr; }
  /// Says that what a range holds is no longer needed, so that its physical memory can be freed.
  virtual void discard(std::int64_t /*offset*/, std::int64_t /*bytes*/) {}
};

/// Kernels that a device has bound to their buffers, with all the working memory that they need.
class Program {
 public:
  virtual ~Program() = default;

  /// From now on, a finished launch has written when each kernel ended, in seconds from its start. Empty to
  /// stop that.
  virtual void time_kernels(std::span<double> ends) = 0;
  /// Where `Space::array` lies in the host's memory, for the launches that follow.
  virtual void use_arrays(std::span<std::byte* const> arrays) = 0;
};

/// What a program is loaded with.
struct Bindings {
  std::array<Buffer*, space_count> buffers{};
  StepSize largest_step;
  std::span<const std::int64_t> array_bytes;  ///< Of each of `Space::array`.
};

/// How to pick the token that follows a row of logits, as `engine::Sampler` would.
struct Draw {
  std::int32_t row = 0;
  std::int32_t top_k = 0;
  float temperature = 0;
  float top_p = 1;
  double least_lead = 0;  ///< A logit that is further below the largest is left out.
  std::uint64_t noise_key = 0;
};

/// Picks tokens where the logits are, so that those need not be copied to the host.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// Queued. A row whose logits are not numbers gets -1.
  virtual void draw(std::span<const Draw> draws, std::span<TokenId> tokens) = 0;
};

struct CopyTime {
  double bytes = 0;
  double seconds = 0;
};

struct CopyTimes {
  CopyTime uploads;
  CopyTime downloads;
};

struct Traits {
  std::string target;  ///< The instruction set, such as `avx2` or `sm_90`.
  int threads = 1;     ///< Of the host.
  /// If not, the device has memory of its own, which a buffer takes all at once.
  bool is_host = true;
};

/// A matrix to pack, and the constants whose rows it is made of.
struct WeightSource {
  WeightMatrix matrix;
  std::vector<ir::Constant> parts;
  /// For quantizing: estimates each input's mean square. That reads other weights, so it is put off until
  /// needed, and tells of each matrix that it has read.
  std::function<std::vector<double>(ThreadPool&, FunctionRef<void(const ir::Constant&)> on_read)> input_power;
  /// Changes with whatever the estimate depends on, matrices aside.
  std::size_t input_power_version = 0;
  /// Tells apart the caches of a split model's ranks, and of an unfused plan. Empty for the usual plan.
  std::string variant;
};

class Device {
 public:
  virtual ~Device() = default;

  // What the compiler asks, to lay out the buffers.
  virtual Traits traits() const = 0;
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
  virtual std::unique_ptr<Program> load(std::vector<Kernel> kernels, const Bindings& bindings) = 0;
  /// For up to `rows` of `logits` at once. Null if the host can read them as cheaply.
  virtual std::unique_ptr<Sampler> make_sampler(const Buffer& /*buffer*/, const Operand& /*logits*/,
                                                std::int64_t /*rows*/) {
    return nullptr;
  }
  /// From now on, `finish` adds to `times` what crossed to and from the device's own memory. Null to stop
  /// that.
  virtual void time_copies(CopyTimes* /*times*/) {}

  /// Runs tasks of the host's, on the threads that `traits` counts. They must not throw.
  virtual void share_tasks(std::int64_t tasks, ThreadPool::Task task) {
    for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
  }

  /// For the exchanges of the programs that are loaded from now on.
  virtual void connect(std::unique_ptr<Collectives> /*collectives*/) {}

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
