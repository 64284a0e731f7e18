#include "cpu/pooling.hpp"

#include "ir/ops/pool.hpp"

namespace pestle::cpu {

void run(const device::Pool& pool, const device::Operand& out, const Context& context) {
  context.pool.run(context.size.segments, [&](std::int64_t index, int /*thread*/) {
    const auto& segment = *context.row<device::Segment>(pool.segments, index);
    const Range positions{*context.row<std::int32_t>(pool.starts, index) - segment.first_token,
                          segment.tokens};
    const float* rows = context.row(pool.x, segment.first_token);
    float* to = context.row(out, index);
    for (const ir::Pooling mode : pool.modes) {
      for (std::int64_t column = 0; column < pool.x.columns; ++column) {
        const auto value_at = [&](std::int64_t position) { return rows[position * pool.x.stride + column]; };
        *to++ = static_cast<float>(pool_column(mode, positions, value_at));
      }
    }
  });
}

}  // namespace pestle::cpu
