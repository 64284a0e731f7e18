#include "cpu/epilogue.hpp"

#include <algorithm>

namespace pestle::cpu {
namespace {

using ir::Op;

constexpr std::int64_t workspace_values = 1024;

/// Its inputs are those of a `PanelEpilogue` that are present, in that order.
device::Region region_of(const device::Linear& linear, std::int64_t columns) {
  device::Region region;
  const auto input = [&](bool is_present, std::int64_t stride) {
    if (is_present) region.inputs.push_back({.stride = stride, .columns = columns});
    return is_present ? std::optional(static_cast<int>(region.inputs.size()) - 1) : std::nullopt;
  };
  const bool gated = linear.weight.format.gated;
  const auto sums = input(true, blas::tile_width);
  const auto bias = input(linear.bias.has_value(), 0);
  const auto values = input(gated, blas::tile_width);
  const auto value_bias = input(gated && linear.bias, 0);
  const auto residual = input(linear.residual.has_value(), linear.residual ? linear.residual->stride : 0);

  const auto step = [&](Op op, std::vector<int> operands) {
    region.steps.push_back({op, linear.activation, std::move(operands), columns});
    return static_cast<int>(region.inputs.size() + region.steps.size()) - 1;
  };
  int result = bias ? step(Op::add, {*sums, *bias}) : *sums;
  result = step(Op::activate, {result});
  if (values)
    result = step(Op::multiply, {result, value_bias ? step(Op::add, {*values, *value_bias}) : *values});
  if (residual) step(Op::add, {result, *residual});
  return region;
}

}  // namespace

GeneratedEpilogue::GeneratedEpilogue(const device::Linear& linear, const device::Operand& out,
                                     RowFunctions& functions) {
  for (int panels = 1; panels <= blas::tile_panels / (linear.weight.format.gated ? 2 : 1); ++panels) {
    const std::int64_t columns = panels * blas::panel_width;
    functions_.at(panels - 1) =
        functions.find_or_make(region_of(linear, columns), {.stride = out.stride, .columns = columns});
  }
}

bool GeneratedEpilogue::is_generated() const {
  return std::ranges::all_of(functions_, [](const RowFunction* each) {
    return each == nullptr || (each->is_generated() &&
                               each->workspace_bytes() <= workspace_values * std::int64_t{sizeof(float)});
  });
}

void GeneratedEpilogue::finish(const blas::PanelEpilogue& first, int panels) const {
  std::array<float*, 6> buffers;
  std::size_t count = 0;
  // Fields are read singly: a wide read of what has just been stored waits for every store before it.
  const auto add = [&](const float* input) {
    if (input != nullptr) buffers[count++] = const_cast<float*>(input);
  };
  add(first.sums);
  add(first.bias);
  add(first.values);
  add(first.value_bias);
  add(first.residual);
  buffers[count++] = first.out;
  alignas(64) float workspace[workspace_values];
  (*functions_[panels - 1])(first.rows, std::span(buffers).first(count), workspace);
}

}  // namespace pestle::cpu
