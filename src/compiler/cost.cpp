#include "compiler/cost.hpp"

#include "compiler/schedule.hpp"
#include "ir/descriptor.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;

/// A core does about a dozen operations on a value in the time that it takes to stream its four bytes.
constexpr double bytes_per_operation = 1.0 / 3;

double operations_of(const ir::RegionStep& step) {
  return step.activation == Activation::relu ? 1 : descriptor(step.op).operations;
}

double cost_of_kernel(const ir::Value& kernel, const device::StepSize& size) {
  const auto written = static_cast<double>(bytes_of(kernel, size));
  if (descriptor(kernel->op).reads == ir::Extent::moved_element) return 2 * written;
  double cost = written;
  for (const ir::Value& input : kernel->inputs) cost += static_cast<double>(bytes_of(input, size));
  if (kernel->op != Op::region) return cost;
  for (const ir::RegionStep& step : kernel->get<ir::Region>())
    cost += bytes_per_operation * operations_of(step) * size.count(kernel->shape.rows) * step.columns;
  return cost;
}

}  // namespace

double cost_of(const ir::Value& result, const device::StepSize& size) {
  const Schedule order = schedule(result, size);
  auto cost = static_cast<double>(most_live_bytes(order.lifetimes));
  for (const ir::Value& kernel : order.kernels) cost += cost_of_kernel(kernel, size);
  return cost;
}

}  // namespace pestle::compiler
