#include "cpu/cpu_device.hpp"

#include <algorithm>

#include "base/stopwatch.hpp"
#include "base/topology.hpp"
#include "cpu/head_cache.hpp"
#include "cpu/matrix_packer.hpp"
#include "cpu/program.hpp"
#include "cpu/row_kernels.hpp"

namespace pestle::cpu {
namespace {

using device::HostBuffer;

std::byte* data_of(const device::Buffer& buffer) { return static_cast<const HostBuffer&>(buffer).data(); }

}  // namespace

std::unique_ptr<CpuDevice> CpuDevice::without_threads() const {
  return std::unique_ptr<CpuDevice>(new CpuDevice(options_, std::make_shared<SharedPool>(1)));
}

void CpuDevice::with_threads(FunctionRef<void(ThreadPool&)> work) {
  const SharedPool::Turn turn(*pool_);
  const ThreadPool::CallerPin pin(pool_->threads());
  work(pool_->threads());
}

void CpuDevice::share_tasks(std::int64_t tasks, ThreadPool::Task task) {
  with_threads([&](ThreadPool& pool) { pool.run(tasks, task); });
}

void CpuDevice::repeat_on_each_thread(FunctionRef<bool(int)> work) {
  with_threads([&](ThreadPool& pool) {
    pool.run(threads(), [&](std::int64_t /*task*/, int thread) {
      while (work(thread) && !pool_->is_wanted()) {
      }
    });
  });
}

double CpuDevice::measure_read_bandwidth(std::int64_t bytes) {
  constexpr int passes = 30;
  const std::int64_t share = round_up(ceil_div(bytes, threads() * sizeof(float)), 1024);
  const PageMemory memory(share * threads() * sizeof(float));
  auto* values = reinterpret_cast<float*>(memory.data());
  const auto read = with_isa(isa(), []<Isa chosen> { return &read_stream<chosen>; });
  const SharedPool::Turn turn(*pool_);
  ThreadPool& pool = pool_->threads();
  const ThreadPool::CallerPin pin(pool);
  pool.run(threads(),
           [&](std::int64_t task, int /*thread*/) { std::fill_n(values + task * share, share, 1.0F); });
  const Stopwatch stopwatch;
  for (int pass = 0; pass < passes; ++pass) {
    pool.run(threads(), [&](std::int64_t task, int /*thread*/) {
      values[task * share] = read(values + task * share, share);
    });
  }
  return passes * static_cast<double>(memory.size()) / stopwatch.seconds();
}

std::int64_t CpuDevice::packed_bytes(const device::MatrixFormat& format) const {
  return cpu::packed_bytes(format);
}

std::int64_t CpuDevice::cache_bytes_per_page(device::CacheType type, std::int64_t heads,
                                             std::int64_t head_size) const {
  return heads * HeadLayout{type, head_size}.bytes();
}

std::uint64_t CpuDevice::memory_bytes() const { return usable_memory_bytes(); }

std::unique_ptr<device::Buffer> CpuDevice::allocate(std::int64_t bytes) {
  return std::make_unique<HostBuffer>(bytes);
}

std::unique_ptr<device::Buffer> CpuDevice::pack(std::span<const device::WeightSource> sources,
                                                std::int64_t bytes, const Observer& observer) {
  return pack_weights(packer, sources, bytes, options_.cache_directory, threads(), observer);
}

std::unique_ptr<device::Program> CpuDevice::load(std::vector<device::Kernel> kernels,
                                                 const device::Bindings& bindings) {
  std::array<std::byte*, device::space_count> addresses{};
  std::ranges::transform(bindings.buffers, addresses.begin(),
                         [](const device::Buffer* buffer) { return data_of(*buffer); });
  return std::make_unique<Program>(std::move(kernels), addresses, isa(), options_.jit, tuning_,
                                   pool_->threads(), collectives_.get());
}

void CpuDevice::upload(std::span<const std::byte> from, device::Buffer& to, std::int64_t offset) {
  std::copy_n(from.data(), from.size(), data_of(to) + offset);
}

void CpuDevice::copy(device::Buffer& buffer, std::int64_t from, std::int64_t to, std::int64_t bytes) {
  std::copy_n(data_of(buffer) + from, bytes, data_of(buffer) + to);
}

void CpuDevice::launch(device::Program& program, const device::StepSize& size) {
  const SharedPool::Turn turn(*pool_);
  static_cast<Program&>(program).run(size);
}

void CpuDevice::download(const device::Buffer& from, std::int64_t offset, std::span<std::byte> to) {
  std::copy_n(data_of(from) + offset, to.size(), to.data());
}

}  // namespace pestle::cpu
