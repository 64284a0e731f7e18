#include "cpu/head_linear.hpp"

#include <algorithm>

#include "blas/tile.hpp"
#include "cpu/linear.hpp"
#include "device/matrix_panels.hpp"

namespace pestle::cpu {
namespace {

/// A head's matrix is small, so a task takes all of it, and few enough rows that their inputs stay in L2.
constexpr std::int64_t head_task_rows = 16 * blas::tile_rows;

}  // namespace

std::int64_t scratch_bytes(const device::HeadLinear& heads) {
  return head_task_rows * device::layout_of(heads.weights[0].format).input_room() * sizeof(blas::InputGroup);
}

void run(const device::HeadLinear& heads, std::int64_t rows, const device::Operand& out,
         const Context& context) {
  const auto quantize = with_isa(context.isa, []<Isa isa> { return &blas::quantize_inputs<isa>; });
  const std::int64_t count = std::ssize(heads.weights);
  const std::int64_t size = heads.x.columns / count;
  const std::int64_t runs = ceil_div(rows, head_task_rows);
  context.pool.run(count * runs, [&](std::int64_t task, int thread) {
    const std::int64_t head = task / runs;
    const Range own = even_part(rows, runs, task % runs);
    const blas::Product product{.rows = own.size(),
                                .x = context.row(heads.x, own.begin) + head * size,
                                .x_stride = heads.x.stride,
                                .weights = matrix_of(heads.weights[head], context),
                                .out = context.row(out, own.begin) + head * (out.columns / count),
                                .out_stride = out.stride,
                                .groups = reinterpret_cast<blas::InputGroup*>(context.scratch_of(thread)),
                                .bypasses_cache = context.bypasses_cache};
    const blas::PackedLayout& layout = product.weights.layout;
    for (std::int64_t row = 0; row < own.size(); ++row) {
      const float* const x = product.x + row * product.x_stride;
      if (layout.quantized()) quantize(x, product.weights, product.groups + row * layout.input_room());
      if (heads.keeps_rest)
        std::copy(x + layout.inputs, x + size, product.out + row * product.out_stride + layout.outputs);
    }
    blas::multiply_alone(product, context.isa);
  });
}

}  // namespace pestle::cpu
