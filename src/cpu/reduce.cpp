#include "cpu/reduce.hpp"

#include "cpu/row_kernels.hpp"

namespace pestle::cpu {

void run(const device::Reduce& reduce, std::int64_t rows, const device::Operand& out,
         const Context& context) {
  constexpr std::int64_t max_width = 2048;  // The partial results stay in L1.
  const auto apply = with_isa(context.isa, []<Isa isa> { return &apply_to_row<isa>; });
  const ir::Reduction& shape = reduce.reduction;
  const ir::RegionStep across{.op = shape.combine};
  const ir::RegionStep along{.op = shape.combine == ir::Op::add ? ir::Op::row_sum : ir::Op::row_max};
  const std::int64_t pieces = ceil_div(shape.inner, max_width);
  context.for_rows(
      rows * pieces, shape.block * shape.inner / pieces, [&](std::int64_t piece, int /*thread*/) {
        const std::int64_t row = piece / pieces;
        const std::int64_t column = piece % pieces * max_width;
        const std::int64_t first = row % shape.blocks() * shape.block;
        const std::int64_t count = std::min(shape.block, shape.length - first);
        const float* from =
            context.row(reduce.x) + (row / shape.blocks() * shape.length + first) * shape.inner + column;
        float* const to = context.row(out, row) + column;
        if (shape.inner == 1) return apply(along, {from, count}, {}, to);
        const std::int64_t width = std::min(max_width, shape.inner - column);
        std::copy_n(from, width, to);
        for (std::int64_t i = 1; i < count; ++i)
          apply(across, {to, width}, {from + i * shape.inner, width}, to);
      });
}

}  // namespace pestle::cpu
