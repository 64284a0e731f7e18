#include "cpu/full_attention.hpp"

#include <utility>

#include "cpu/full_attention_kernel.hpp"

namespace pestle::cpu {
namespace {

/// Texts differ in length, so a thread needs several tasks to come out level with the others.
constexpr std::int64_t full_tasks_per_thread = 8;
/// Part of the numerical definition. With fewer, rounding a head costs most of what its products save.
constexpr std::int64_t least_rounded_tokens = 128;
/// A cache line.
constexpr std::int64_t label_floats = 16;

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

/// A thread's scratch says which head it has rounded, and then has room for a panel and for that head.
std::int64_t scratch_bytes(const device::FullAttention& attention) {
  return (label_floats + whole_head_scratch_floats(attention.head_size) +
          rounded_head_floats(attention.head_size, attention.max_rounded_tokens)) *
         sizeof(float);
}

void run(const device::FullAttention& attention, const device::Operand& out, const Context& context) {
  const std::int64_t heads = out.columns / attention.head_size;
  const std::int64_t whole_heads = context.size.segments * heads;
  const std::int64_t parts = ceil_div(full_tasks_per_thread * context.pool.size(), whole_heads);
  const auto rounded_by = [&](int thread) {
    return reinterpret_cast<std::int64_t*>(context.scratch_of(thread));
  };
  for (int thread = 0; attention.max_rounded_tokens > 0 && thread < context.pool.size(); ++thread)
    *rounded_by(thread) = -1;
  with_isa(context.isa, [&]<Isa isa> {
    context.pool.run(whole_heads * parts, [&](std::int64_t task, int thread) {
      const std::int64_t number = task / parts;
      const auto& segment = *context.row<device::Segment>(attention.segments, number / heads);
      const WholeHead head = locate(attention, out, segment, number % heads, context);
      const bool rounds = attention.max_rounded_tokens > 0 && head.tokens >= least_rounded_tokens;
      float* const scratch = context.scratch_of(thread) + label_floats;
      float* const rounded = scratch + whole_head_scratch_floats(head.size);
      for (std::int64_t first = task % parts * query_panel; first < head.tokens;
           first += parts * query_panel) {
        if (rounds && std::exchange(*rounded_by(thread), number) != number)
          round_head<isa>(head, rounded, scratch);
        rounds ? attend_rounded_panel<isa>(head, rounded, first, scratch)
               : attend_panel<isa>(head, first, scratch);
      }
    });
  });
}

}  // namespace pestle::cpu
