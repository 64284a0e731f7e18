#include "comm/gpu_collectives.hpp"

#include <algorithm>
#include <cstring>

#include "base/shared_library.hpp"
#include "comm/host_collectives.hpp"
#include "gpu/gpu_device.hpp"
#include "gpu/kernels/array_arguments.hpp"

namespace pestle::comm {
namespace {

constexpr std::int64_t scratch_values = 8 << 20;

/// What is done on the device, whichever way the values travel.
class GpuCollectives : public OrderedCollectives {
 protected:
  GpuCollectives(const Job& job, gpu::GpuDevice& device)
      : OrderedCollectives(job.rank(), job.size()),
        device_(device),
        scratch_(device.hardware().context.allocate(scratch_values * sizeof(float))),
        add_(device.hardware().kernels.function<gpu::ReduceArguments>("reduce_columns")) {}

  gpu::Queue& queue() { return device_.queue(); }

 private:
  void copy(const float* from, float* to, std::int64_t count) final {
    queue().copy(const_cast<float*>(from), to, count * sizeof(float));
  }

  void add_in_order(const float* parts, float* sum, std::int64_t count) final {
    const gpu::ReduceArguments arguments{
        .x = {{parts}, 0}, .out = {{sum}, 0}, .rows = 1, .length = size(), .inner = count, .block = size()};
    queue().launch(add_, device_.hardware().grid_for(count), arguments);
  }

  std::span<float> scratch() final { return {static_cast<float*>(scratch_.get()), scratch_values}; }

  gpu::GpuDevice& device_;
  gpu::Owned scratch_;
  gpu::Function<gpu::ReduceArguments> add_;
};

class ThroughHost final : public GpuCollectives {
 public:
  ThroughHost(Job& job, gpu::GpuDevice& device) : GpuCollectives(job, device), host_(job.mpi()) {}

  void swap_all(std::span<const Swap> swaps, std::int64_t count) override {
    values_.resize(std::max<std::size_t>(values_.size(), 2 * swaps.size() * count));
    staged_.clear();
    for (const auto& [peer, from, to] : swaps) {
      float* const room = &values_[2 * staged_.size() * count];
      staged_.push_back({peer, from == nullptr ? nullptr : room, to == nullptr ? nullptr : room + count});
      if (from != nullptr)
        queue().download(const_cast<float*>(from), std::as_writable_bytes(std::span(room, count)));
    }
    queue().finish();
    host_.swap_all(staged_, count);
    for (std::size_t i = 0; i < swaps.size(); ++i) {
      if (swaps[i].to != nullptr) queue().upload(std::as_bytes(std::span(staged_[i].to, count)), swaps[i].to);
    }
  }

 private:
  HostCollectives host_;
  std::vector<float> values_;
  std::vector<Swap> staged_;
};

/// It may outlive the collectives.
struct NcclChecker {
  const gpu::Context& context;
  const char* (*error_text)(int);

  void operator()(int status) const {
    if (status != nccl_success)
      fail("{}: the GPUs cannot exchange values: {}; NCCL_DEBUG=WARN says more", context.name(),
           error_text(status));
  }
};

/// Its communicator lasts until the process ends: destroying one waits for the other ranks to do so too.
class ThroughNccl final : public GpuCollectives {
 public:
  ThroughNccl(const Job& job, gpu::GpuDevice& device, const SharedLibrary& library)
      : GpuCollectives(job, device) {
#define PESTLE_FIND(name, symbol, Result, parameters) name##_ = library[#symbol];
    PESTLE_NCCL_CALLS(PESTLE_FIND)
  }

  /// False if the library refuses these ranks, as it does two on one GPU.
  bool join(Job& job) {
    const gpu::Context::Current current(queue().context());
    NcclId id{};
    if (job.rank() == 0) check(make_id_(&id));
    std::memcpy(id.bytes, job.share({id.bytes, sizeof id.bytes})[0].data(), sizeof id.bytes);
    const int status = join_(&communicator_, job.size(), id, job.rank());
    if (status != nccl_invalid_usage) check(status);
    if (std::ranges::max(job.share(status)) != nccl_success) return false;
    // A link that fails only leaves the queue waiting.
    job.add_check([get_error = get_late_error_, communicator = communicator_, check = checker()] {
      int late = nccl_success;
      check(get_error(communicator, &late));
      check(late);
    });
    return true;
  }

  void swap_all(std::span<const Swap> swaps, std::int64_t count) override {
    const gpu::Context::Current current(queue().context());
    check(start_group_());
    for (const auto& [peer, from, to] : swaps) {
      if (from != nullptr) call(send_, from, count, nccl_float, peer);
      if (to != nullptr) call(receive_, to, count, nccl_float, peer);
    }
    check(end_group_());
  }

  /// Two values have one sum in either order.
  void all_reduce(const float* own, float* sum, std::int64_t count) override {
    if (size() > 2) return GpuCollectives::all_reduce(own, sum, count);
    call(all_reduce_, own, sum, count, nccl_float, nccl_sum);
  }

  void all_gather(const float* own, float* all, std::int64_t count) override {
    call(all_gather_, own, all, count, nccl_float);
  }

  void broadcast(float* values, std::int64_t count, int root) override {
    call(broadcast_, values, values, count, nccl_float, root);
  }

 private:
  NcclChecker checker() { return {queue().context(), error_text_}; }
  void check(int status) { checker()(status); }

  void call(auto function, auto... arguments) {
    const gpu::Context::Current current(queue().context());
    check(function(arguments..., communicator_, queue().stream()));
  }

#define PESTLE_DECLARE(name, symbol, Result, parameters) \
  Result(*name##_) parameters = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PESTLE_NCCL_CALLS(PESTLE_DECLARE)
  Handle communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<device::Collectives> make_gpu_collectives(Job& job, gpu::GpuDevice& device,
                                                          const Observer& observer) {
  const std::vector<std::string>& names = device.hardware().context.platform().collectives;
  const std::optional<SharedLibrary> library = SharedLibrary::find(names);
  std::string problem = "cannot be loaded on every rank";
  if (std::ranges::min(job.share(library ? 1 : 0)) == 1 && library) {
    auto direct = std::make_unique<ThroughNccl>(job, device, *library);
    if (direct->join(job)) return direct;
    problem = "refuses these ranks, as it does two on one GPU";
  }
  observer.warn(fmt::format("the GPUs exchange values through the host and MPI, which is slower: {} {}",
                            names.front(), problem));
  return std::make_unique<ThroughHost>(job, device);
}

}  // namespace pestle::comm
