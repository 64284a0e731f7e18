#include "cpu/recurrent.hpp"

#include <algorithm>

#include "cpu/recurrent_kernels.hpp"

namespace pestle::cpu {
namespace {

/// Calls `action(state, rows, thread)`, where `rows(operand, column)` gives the segment's.
void for_state_blocks(const device::LayerState& layer, std::int64_t blocks, const Context& context,
                      const auto& action) {
  // Block by block, so that each thread's share has as much of a long segment as of a short one.
  context.pool.run(blocks * context.size.segments, [&](std::int64_t task, int thread) {
    const auto& segment = *context.row<device::Segment>(layer.paging.segments, task % context.size.segments);
    const auto rows = [&](const device::Operand& operand, std::int64_t column) {
      return SegmentRows{context.row(operand, segment.first_token) + column, operand.stride};
    };
    action(StateBlock{layer, segment, context.row<std::int32_t>(layer.paging.page_table),
                      context.buffer(device::Space::cache), task / context.size.segments},
           rows, thread);
  });
}

}  // namespace

void run(const device::CausalConvolution& convolution, const device::Operand& out, const Context& context) {
  const auto convolve = with_isa(context.isa, []<Isa isa> { return &convolve_block<isa>; });
  const std::int64_t blocks = ceil_div(out.columns, ir::convolution_block);
  for_state_blocks(convolution.state, blocks, context, [&](const StateBlock& state, const auto& rows, int) {
    const std::int64_t first = state.block * ir::convolution_block;
    convolve({.state = state,
              .x = rows(convolution.x, first),
              .weights = {context.row(convolution.weights) + first, convolution.weights.stride},
              .bias = convolution.bias ? context.row(*convolution.bias) + first : nullptr,
              .out = rows(out, first),
              .columns = std::min(ir::convolution_block, out.columns - first),
              .taps = convolution.taps,
              .activation = convolution.activation});
  });
}

void run(const device::Recurrence& recurrence, const device::Operand& out, const Context& context) {
  const auto recur = with_isa(context.isa, []<Isa isa> { return &recur_head<isa>; });
  const std::int64_t heads = recurrence.decays.columns;
  const std::int64_t group = heads * recurrence.key_size / recurrence.keys.columns;
  const std::int64_t value_size = out.columns / heads;
  for_state_blocks(recurrence.state, heads, context,
                   [&](const StateBlock& state, const auto& rows, int thread) {
                     const std::int64_t head = state.block;
                     recur({.state = state,
                            .queries = rows(recurrence.queries, head / group * recurrence.key_size),
                            .keys = rows(recurrence.keys, head / group * recurrence.key_size),
                            .values = rows(recurrence.values, head * value_size),
                            .decays = rows(recurrence.decays, head),
                            .rates = rows(recurrence.rates, head),
                            .out = rows(out, head * value_size),
                            .key_size = recurrence.key_size,
                            .value_size = value_size,
                            .corrects = recurrence.corrects},
                           context.scratch_of(thread));
                   });
}

std::int64_t scratch_bytes(const device::Recurrence& recurrence) {
  return recurrence.key_size * widest_state_strip * std::int64_t{sizeof(float)};
}

}  // namespace pestle::cpu
