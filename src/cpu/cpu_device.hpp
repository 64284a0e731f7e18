#pragma once

#include <filesystem>
#include <optional>

#include "base/isa.hpp"
#include "cpu/shared_pool.hpp"
#include "cpu/tuning.hpp"
#include "device/device.hpp"

namespace pestle::cpu {

struct CpuOptions {
  Isa isa = Isa::portable;
  std::optional<int> threads;
  std::filesystem::path cache_directory;  ///< Empty for no weight cache.
  bool share_threads = false;
  bool jit = true;
};

/// The host's processor. Queued work runs at once, on the caller's thread and the pool's.
class CpuDevice final : public device::Device {
 public:
  explicit CpuDevice(CpuOptions options)
      : options_(std::move(options)), pool_(SharedPool::acquire(options_.threads, options_.share_threads)) {}

  Isa isa() const { return options_.isa; }
  int threads() const { return pool_->size(); }
  const CpuOptions& options() const { return options_; }

  /// For the programs that are loaded from now on.
  void use_tuning(Tuning tuning) { tuning_ = std::move(tuning); }

  /// Waits for its turn with the threads, and lends them to `work`.
  void with_threads(FunctionRef<void(ThreadPool&)> work);

  /// A device that can use this one's buffers, and works on the calling thread alone.
  std::unique_ptr<CpuDevice> without_threads() const;
  /// Every thread calls `work(thread)` again and again, until it gives false or another device waits for the
  /// threads. It must not throw.
  void repeat_on_each_thread(FunctionRef<bool(int)> work);

  /// Bytes a second that the threads read from a working set of `bytes`, sustained over many passes.
  double measure_read_bandwidth(std::int64_t bytes);

  device::Traits traits() const override { return {std::string(name_of(isa())), threads()}; }
  std::int64_t packed_bytes(const device::MatrixFormat& format) const override;
  std::int64_t cache_bytes_per_page(device::CacheType type, std::int64_t heads,
                                    std::int64_t head_size) const override;
  std::uint64_t memory_bytes() const override;

  std::unique_ptr<device::Buffer> allocate(std::int64_t bytes) override;
  std::unique_ptr<device::Buffer> pack(std::span<const device::WeightSource> sources, std::int64_t bytes,
                                       const Observer& observer) override;
  std::unique_ptr<device::Program> load(std::vector<device::Kernel> kernels,
                                        const device::Bindings& bindings) override;

  void share_tasks(std::int64_t tasks, ThreadPool::Task task) override;

  void connect(std::unique_ptr<device::Collectives> collectives) override {
    collectives_ = std::move(collectives);
  }

  void upload(std::span<const std::byte> from, device::Buffer& to, std::int64_t offset) override;
  void copy(device::Buffer& buffer, std::int64_t from, std::int64_t to, std::int64_t bytes) override;
  void launch(device::Program& program, const device::StepSize& size) override;
  void download(const device::Buffer& from, std::int64_t offset, std::span<std::byte> to) override;
  void finish() override {}

 private:
  CpuDevice(CpuOptions options, std::shared_ptr<SharedPool> pool)
      : options_(std::move(options)), pool_(std::move(pool)) {}

  CpuOptions options_;
  std::shared_ptr<SharedPool> pool_;
  Tuning tuning_;
  std::unique_ptr<device::Collectives> collectives_;
};

}  // namespace pestle::cpu
