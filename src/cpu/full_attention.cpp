#include "cpu/full_attention.hpp"

#include "cpu/full_attention_kernel.hpp"

namespace pestle::cpu {
namespace {

/// Texts differ in length, so a thread needs several tasks to come out level with the others.
constexpr std::int64_t full_tasks_per_thread = 8;

WholeHead locate(const device::FullAttention& attention, const device::Operand& out,
                 const device::Segment& segment, std::int64_t head, const Context& context) {
  const auto columns = [&](const device::Operand& matrix) {
    const std::int64_t group = out.columns / matrix.columns;
    return HeadColumns{context.row(matrix, segment.first_token) + head / group * attention.head_size,
                       matrix.stride};
  };
  const std::int64_t reach = attention.window == 0 ? segment.tokens : attention.window - 1;
  return {.queries = columns(attention.queries),
          .keys = columns(attention.keys),
          .values = columns(attention.values),
          .out = columns(out),
          .size = attention.head_size,
          .tokens = segment.tokens,
          .scale = attention.scale,
          .behind = reach,
          .ahead = attention.causal ? 0 : reach,
          .sink = attention.sinks ? context.row(*attention.sinks) + head : nullptr,
          .bias = context.bias(attention.position_bias, head)};
}

}  // namespace

std::int64_t scratch_bytes(const device::FullAttention& attention) {
  return whole_head_scratch_floats(attention.head_size) * sizeof(float);
}

void run(const device::FullAttention& attention, const device::Operand& out, const Context& context) {
  const auto attend = with_isa(context.isa, []<Isa isa> { return &attend_panel<isa>; });
  const std::int64_t heads = out.columns / attention.head_size;
  const std::int64_t whole_heads = context.size.segments * heads;
  const std::int64_t parts = ceil_div(full_tasks_per_thread * context.pool.size(), whole_heads);
  context.pool.run(whole_heads * parts, [&](std::int64_t task, int thread) {
    const auto& segment = *context.row<device::Segment>(attention.segments, task / parts / heads);
    const WholeHead head = locate(attention, out, segment, task / parts % heads, context);
    for (std::int64_t first = task % parts * query_panel; first < head.tokens; first += parts * query_panel)
      attend(head, first, context.scratch_of(thread));
  });
}

}  // namespace pestle::cpu
