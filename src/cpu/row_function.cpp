#include "cpu/row_function.hpp"

#include <algorithm>

#include "codegen/lower_region.hpp"
#include "cpu/row_kernels.hpp"

namespace pestle::cpu {

RowFunction::RowFunction(device::Region region, const device::Operand& out, codegen::Streaming streaming,
                         Isa isa, bool jit)
    : region_(std::move(region)),
      out_(out),
      streaming_(std::move(streaming)),
      isa_(isa),
      widest_step_(
          round_up(std::ranges::max_element(region_.steps, {}, &ir::RegionStep::columns)->columns, 16)) {
  auto loops = jit ? codegen::lower_region(region_, out) : std::nullopt;
  if (!loops) return;
  add_streaming(*loops, streaming_);
  code_ = codegen::Function::generate(*loops, isa);
}

bool RowFunction::does(const device::Region& region, const device::Operand& out,
                       const codegen::Streaming& streaming) const {
  const auto is_alike = [](const device::Operand& x, const device::Operand& y) {
    return x.stride == y.stride && x.columns == y.columns;
  };
  return streaming == streaming_ && is_alike(out, out_) && region.steps == region_.steps &&
         region.shifts == region_.shifts && std::ranges::equal(region.inputs, region_.inputs, is_alike);
}

std::int64_t RowFunction::workspace_bytes() const {
  return code_ ? code_->workspace_bytes() : std::ssize(region_.steps) * widest_step_ * sizeof(float);
}

void RowFunction::run_steps(std::int64_t rows, std::span<float* const> buffers, float* workspace) const {
  const auto apply = with_isa(isa_, []<Isa isa> { return &apply_to_row<isa>; });
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto read = [&](std::int64_t slot) -> RowView {
      const std::int64_t step = slot - std::ssize(region_.inputs);
      if (step < 0) return {buffers[slot] + row * region_.inputs[slot].stride, region_.inputs[slot].columns};
      return {workspace + step * widest_step_, region_.steps[step].columns};
    };
    float* next = workspace;
    for (const ir::RegionStep& step : region_.steps) {
      float* to = &step == &region_.steps.back() ? buffers.back() + row * out_.stride : next;
      apply(step, read(step.operands.front()), read(step.operands.back()), to);
      next += widest_step_;
    }
  }
}

const RowFunction* RowFunctions::find_or_make(const device::Region& region, const device::Operand& out,
                                              const codegen::Streaming& streaming) {
  for (const auto& known : functions_) {
    if (known->does(region, out, streaming)) return known.get();
  }
  return functions_.emplace_back(std::make_unique<RowFunction>(region, out, streaming, isa_, jit_)).get();
}

}  // namespace pestle::cpu
