#include "cpu/product_timer.hpp"

#include "base/measuring.hpp"
#include "base/stopwatch.hpp"
#include "device/host_buffer.hpp"

namespace pestle::cpu {
namespace {

constexpr double least_seconds = 0.002;

/// Gives the operands places of their own, so that no product reads what another wrote. Returns the bytes.
std::int64_t separate_operands(std::vector<device::Kernel>& products, std::int64_t rows) {
  std::int64_t most = 0;
  for (const device::Kernel& kernel : products) {
    const auto& linear = std::get<device::Linear>(kernel.operation);
    most = std::max({most, linear.x.stride, kernel.out.stride, linear.residual ? linear.residual->stride : 0,
                     linear.bias ? linear.bias->columns : 0});
  }
  const std::int64_t bytes = round_up(rows * most * sizeof(float), 64);
  const auto move = [&](device::Operand& operand, int place) {
    operand.space = device::Space::arena;
    operand.offset = place * bytes;
  };
  for (device::Kernel& kernel : products) {
    auto& linear = std::get<device::Linear>(kernel.operation);
    move(linear.x, 0);
    if (linear.bias) move(*linear.bias, 0);
    if (linear.residual) move(*linear.residual, 1);
    move(kernel.out, 2);
  }
  return 3 * bytes;
}

}  // namespace

ProductTimer::ProductTimer(CpuDevice& device, const device::Buffer& weights,
                           std::vector<device::Kernel> products, std::int64_t max_rows)
    : device_(device),
      weights_(static_cast<const device::HostBuffer&>(weights).data()),
      products_(std::move(products)),
      arena_(separate_operands(products_, max_rows)),
      runner_(products_, device.isa(), device.options().jit, {}) {
  fill_with_noise({reinterpret_cast<float*>(arena_.data()), arena_.size() / sizeof(float)});
  // Maps the weights' pages.
  while (next_ < products_.size()) seconds({}, 1);
  seconds({}, max_rows);
}

double ProductTimer::seconds(const blas::Blocking& blocking, std::int64_t rows) {
  double each = 0;
  device_.with_threads([&](ThreadPool& pool) {
    Context context{device_.isa(), pool, {}, nullptr, 0, {}};
    context.buffers[static_cast<std::size_t>(device::Space::weights)] = weights_;
    context.buffers[static_cast<std::size_t>(device::Space::arena)] = arena_.data();
    const Stopwatch clock;
    int done = 0;
    for (; done == 0 || clock.seconds() < least_seconds; ++done)
      runner_.run(products_[next_++ % products_.size()], rows, context, blocking);
    each = clock.seconds() / done;
  });
  return each;
}

}  // namespace pestle::cpu
