#include "api/tools/timing.hpp"
#include "base/error.hpp"
#include "base/topology.hpp"
#include "loading/devices.hpp"
#include "pestle/graph.hpp"
#include "pestle/machine.hpp"

namespace pestle {
namespace {

StreamBenchmark benchmark_stream(const graph::Shape& shape, graph::Array (*compute)(const graph::Array&),
                                 int repetitions, const LoadOptions& options) {
  if (repetitions < 1) reject_argument("repetitions must be 1 or more");
  const graph::Array x = graph::input("x", shape);
  const graph::Array y = compute(x);
  const std::uint64_t bytes = (x.size() + y.size()) * sizeof(float);
  if (const std::uint64_t room = usable_memory_bytes(); bytes > room)
    fail("that size needs {:.1f} GB of memory, and there are {:.1f} GB", static_cast<double>(bytes) / 1e9,
         static_cast<double>(room) / 1e9);

  const device::Traits traits = open_device(options)->traits();
  StreamBenchmark result{traits.target, traits.is_host ? traits.threads : 1};
  result.limit = measure_read_bandwidth(bytes, options);
  result.bytes = time_program({x}, y, repetitions, options);
  for (double& rate : result.bytes) rate *= static_cast<double>(bytes);
  // A machine's speed drifts, and the limit is the most that it was seen to do.
  result.limit = std::max(result.limit, measure_read_bandwidth(bytes, options));
  return result;
}

graph::Array seven_points(const graph::Array& x) {
  std::vector<float> weights(27);
  for (const int face : {4, 10, 12, 14, 16, 22}) weights[face] = 0.1F;
  weights[13] = 0.4F;
  return stencil(x, weights, {1, 1, 1});
}

}  // namespace

StreamBenchmark benchmark_reduce(std::int64_t size, int repetitions, const LoadOptions& options) {
  return benchmark_stream({size}, [](const graph::Array& x) { return sum(x); }, repetitions, options);
}

StreamBenchmark benchmark_stencil(std::int64_t size, int repetitions, const LoadOptions& options) {
  return benchmark_stream({size, size, size}, seven_points, repetitions, options);
}

}  // namespace pestle
