#include "cpu/regions.hpp"

#include <algorithm>

#include "codegen/jit.hpp"
#include "codegen/lower_region.hpp"
#include "cpu/row_kernels.hpp"

namespace pestle::cpu {
namespace {

/// Without generated code, each step has a row of scratch this long.
std::int64_t widest_step(const device::Region& region) {
  return round_up(std::ranges::max_element(region.steps, {}, &ir::RegionStep::columns)->columns, 16);
}

/// Every layer of a model has the same few regions, at other addresses.
bool can_share_code(const device::Kernel& a, const device::Kernel& b) {
  const auto is_alike = [](const device::Operand& x, const device::Operand& y) {
    return x.stride == y.stride && x.columns == y.columns;
  };
  const auto& first = std::get<device::Region>(a.operation);
  const auto& second = std::get<device::Region>(b.operation);
  return first.steps == second.steps && is_alike(a.out, b.out) &&
         std::ranges::equal(first.inputs, second.inputs, is_alike);
}

void run_steps(const device::Region& region, const device::Operand& out, std::int64_t rows,
               const Context& context) {
  const auto apply = with_isa(context.isa, []<Isa isa> { return &apply_to_row<isa>; });
  const std::int64_t stride = widest_step(region);
  context.for_rows(rows, stride, [&](std::int64_t row, int thread) {
    float* registers = context.scratch_of(thread);
    const auto read = [&](std::int64_t slot) -> RowView {
      const std::int64_t step = slot - std::ssize(region.inputs);
      if (step < 0) return {context.row(region.inputs[slot], row), region.inputs[slot].columns};
      return {registers + step * stride, region.steps[step].columns};
    };
    float* next = registers;
    for (const ir::RegionStep& step : region.steps) {
      float* to = &step == &region.steps.back() ? context.row(out, row) : next;
      apply(step, read(step.operands.front()), read(step.operands.back()), to);
      next += stride;
    }
  });
}

}  // namespace

RegionRunner::RegionRunner(std::span<const device::Kernel> kernels, Isa isa, bool jit)
    : first_(kernels.data()), functions_(kernels.size()) {
  std::vector<std::size_t> distinct;
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    const auto* region = std::get_if<device::Region>(&kernels[index].operation);
    if (region == nullptr) continue;
    const auto twin = std::ranges::find_if(
        distinct, [&](std::size_t other) { return can_share_code(kernels[other], kernels[index]); });
    if (twin != distinct.end()) {
      functions_[index] = functions_[*twin];
      continue;
    }
    distinct.push_back(index);
    if (const auto loops = jit ? codegen::lower_region(*region, kernels[index].out) : std::nullopt)
      functions_[index] = codegen::Function::generate(*loops, isa);
    const std::int64_t rows_bytes = std::ssize(region->steps) * widest_step(*region) * sizeof(float);
    scratch_bytes_ =
        std::max(scratch_bytes_, functions_[index] ? functions_[index]->workspace_bytes() : rows_bytes);
  }
}

void RegionRunner::run(const device::Kernel& kernel, std::int64_t rows, const Context& context) const {
  const auto& region = std::get<device::Region>(kernel.operation);
  if (!is_generated(kernel)) return run_steps(region, kernel.out, rows, context);
  const codegen::Function& function = *functions_[&kernel - first_];
  context.for_row_ranges(rows, widest_step(region), [&](Range part, int thread) {
    const auto buffer = [&](int index) {
      return context.row(index < std::ssize(region.inputs) ? region.inputs[index] : kernel.out, part.begin);
    };
    function(part.size(), buffer, context.scratch_of(thread));
  });
}

}  // namespace pestle::cpu
