#include "cpu/matmul.hpp"

namespace pestle::cpu {
namespace {

constexpr std::int64_t max_together = 256;
constexpr std::int64_t together_bytes = 512 << 10;

blas::PackedLayout operand_layout_of(const device::Matmul& matmul) {
  return {DType::f32, matmul.b.columns, matmul.a.columns};
}

/// Small products share a job, as many as stay in the cache between packing and use.
std::int64_t batches_together(const device::Matmul& matmul, std::int64_t rows) {
  if (rows / matmul.batches > blas::max_block_rows) return 1;
  return std::clamp<std::int64_t>(together_bytes / operand_layout_of(matmul).bytes(), 1,
                                  std::min(matmul.batches, max_together));
}

std::int64_t most_packed_bytes(std::span<const device::Kernel> kernels) {
  std::int64_t most = 0;
  for (const device::Kernel& kernel : kernels) {
    if (const auto* matmul = std::get_if<device::Matmul>(&kernel.operation))
      most =
          std::max(most, batches_together(*matmul, kernel.rows.count) * operand_layout_of(*matmul).bytes());
  }
  return most;
}

void pack_row(const float* row, const blas::PackedLayout& layout, std::byte* first_panel) {
  for (std::int64_t column = 0; column < layout.outputs; column += blas::panel_width) {
    auto* const to =
        reinterpret_cast<float*>(first_panel + column / blas::panel_width * layout.panel_bytes());
    if (const std::int64_t left = layout.outputs - column; left < blas::panel_width) {
      std::fill(std::copy_n(row + column, left, to), to + blas::panel_width, 0.0F);
    } else {
      std::memcpy(to, row + column, blas::panel_width * sizeof(float));
    }
  }
}

}  // namespace

MatmulRunner::MatmulRunner(std::span<const device::Kernel> kernels) : panels_(most_packed_bytes(kernels)) {
  if (panels_.size() > 0) products_.reserve(max_together);
}

void MatmulRunner::run(const device::Matmul& matmul, std::int64_t rows, const device::Operand& out,
                       const Context& context) {
  const blas::PackedLayout layout = operand_layout_of(matmul);
  const std::int64_t together = batches_together(matmul, rows);
  const std::int64_t rows_each = rows / matmul.batches;
  for (std::int64_t first = 0; first < matmul.batches; first += together) {
    const std::int64_t count = std::min(together, matmul.batches - first);
    context.for_rows(count * layout.inputs, layout.outputs, [&](std::int64_t row, int /*thread*/) {
      pack_row(
          context.row(matmul.b, first * layout.inputs + row), layout,
          panels_.data() + row / layout.inputs * layout.bytes() + layout.input_offset(row % layout.inputs));
    });
    products_.clear();
    for (std::int64_t batch = first; batch < first + count; ++batch) {
      products_.push_back({.rows = rows_each,
                           .x = context.row(matmul.a, batch * rows_each),
                           .x_stride = matmul.a.stride,
                           .weights = {layout, panels_.data() + (batch - first) * layout.bytes()},
                           .out = context.row(out, batch * rows_each),
                           .out_stride = out.stride});
    }
    count == 1 ? multiply(products_[0], context.isa, context.pool)
               : multiply_together(products_, context.isa, context.pool);
  }
}

}  // namespace pestle::cpu
