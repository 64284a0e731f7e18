#include "api/tools/collective_benchmark.hpp"

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/measuring.hpp"
#include "base/stopwatch.hpp"
#include "device/host_buffer.hpp"
#include "gpu/gpu_device.hpp"
#include "loading/devices.hpp"

namespace pestle {
namespace {

constexpr std::int64_t least_bytes = 256;
constexpr std::int64_t max_bytes = 1 << 30;
constexpr std::int64_t bytes_per_sample = 16 << 20;

struct Operation {
  std::string_view name;
  double bus_factor;
  /// Senders take turns, so that each call must wait for the one before.
  std::function<void(int turn)> run;
  /// The result's value at an index, and how many it has.
  std::function<float(std::int64_t)> expected;
  std::int64_t results;
};

class Bench {
 public:
  Bench(Team& team, std::int64_t most_bytes, const LoadOptions& options)
      : job_(team.job()),
        device_(open_device(options)),
        collectives_(team.connect(*device_, options.observer)),
        own_(device_->allocate(most_bytes)),
        result_(device_->allocate(most_bytes)) {}

  void measure(std::int64_t bytes, int repetitions, std::vector<CollectiveTime>& times) {
    const std::int64_t count = bytes / std::int64_t{sizeof(float)} / job_.size() * job_.size();
    if (count == 0) return;
    const std::int64_t calls =
        round_up(std::clamp<std::int64_t>(bytes_per_sample / bytes, 1, 200), 2 * job_.size());
    for (const Operation& operation : operations(count)) {
      check(operation, count);
      std::vector<double> samples;
      for (int repetition = 0; repetition < repetitions; ++repetition) {
        job_.share("ready");
        const Stopwatch clock;
        for (int call = 0; call < calls; ++call) operation.run(call);
        device_->finish();
        samples.push_back(clock.seconds() / static_cast<double>(calls));
      }
      const double seconds = median(std::move(samples)).value_or(0);
      times.push_back({operation.name, bytes, seconds,
                       operation.bus_factor * sizeof(float) * static_cast<double>(count) / seconds});
    }
  }

 private:
  static float value_of(std::int64_t rank, std::int64_t index) {
    return static_cast<float>((rank + 1) * (index % 251));
  }

  float* address_of(const device::Buffer& buffer) const {
    return device_->traits().is_host
               ? reinterpret_cast<float*>(static_cast<const device::HostBuffer&>(buffer).data())
               : gpu::global<float>(gpu::address_of(buffer)).address;
  }

  std::vector<Operation> operations(std::int64_t count) {
    const int rank = job_.rank();
    const int ranks = job_.size();
    const std::int64_t each = count / ranks;
    const double others = (ranks - 1.0) / ranks;
    const float* const own = address_of(*own_);
    float* const result = address_of(*result_);
    const auto sum = [=](std::int64_t i) { return value_of(ranks * (ranks + 1) / 2 - 1, i); };
    const auto first = [](std::int64_t i) { return value_of(0, i); };
    const auto pass = [=, this](int turn) {
      if (rank == turn % 2) collectives_.send(own, count, 1 - rank);
      if (rank == 1 - turn % 2) collectives_.receive(result, count, 1 - rank);
    };
    return {{"all-reduce", 2 * others, [=, this](int) { collectives_.all_reduce(own, result, count); }, sum,
             count},
            {"all-gather", others, [=, this](int) { collectives_.all_gather(own, result, each); },
             [=](std::int64_t i) { return value_of(i / each, i % each); }, count},
            {"reduce-scatter", others, [=, this](int) { collectives_.reduce_scatter(own, result, each); },
             [=](std::int64_t i) { return sum(rank * each + i); }, each},
            {"broadcast", 1, [=, this](int turn) { collectives_.broadcast(result, count, turn % ranks); },
             first, count},
            {"send", 1, pass, first, rank == 1 ? count : 0}};
  }

  void check(const Operation& operation, std::int64_t count) {
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < count; ++i) values[i] = value_of(job_.rank(), i);
    for (device::Buffer* buffer : {own_.get(), result_.get()})
      device_->upload(std::as_bytes(std::span(values)), *buffer, 0);
    operation.run(0);
    device_->download(*result_, 0, std::as_writable_bytes(std::span(values)));
    device_->finish();
    for (std::int64_t i = 0; i < operation.results; ++i) {
      if (values[i] != operation.expected(i))
        fail("{} of {} values gave {} at {}, and not {}", operation.name, count, values[i], i,
             operation.expected(i));
    }
  }

  comm::Job& job_;
  std::unique_ptr<device::Device> device_;
  device::Collectives& collectives_;
  std::unique_ptr<device::Buffer> own_;
  std::unique_ptr<device::Buffer> result_;
};

}  // namespace

std::vector<CollectiveTime> benchmark_collectives(Team& team, std::int64_t most_bytes, int repetitions,
                                                  const LoadOptions& options) {
  const std::int64_t least = std::max<std::int64_t>(least_bytes, team.job().size() * sizeof(float));
  if (team.job().size() < 2) reject_argument("collectives need 2 ranks or more, as from mpirun -n 2");
  if (most_bytes < least || most_bytes > max_bytes)
    reject_argument("the largest message must have from {} to {} bytes, not {}", least, max_bytes,
                    most_bytes);
  team.job().require_same(std::vector<comm::Setting>{{"--size", std::to_string(most_bytes)},
                                                     {"--repetitions", std::to_string(repetitions)},
                                                     {"--device", names_gpu(options) ? "a GPU" : "cpu"}});
  Bench bench(team, most_bytes, team.localize(options));
  std::vector<CollectiveTime> times;
  for (std::int64_t bytes = least_bytes; bytes < most_bytes; bytes *= 4)
    bench.measure(bytes, repetitions, times);
  bench.measure(most_bytes, repetitions, times);
  return times;
}

}  // namespace pestle
