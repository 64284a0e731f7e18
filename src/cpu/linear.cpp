#include "cpu/linear.hpp"

#include <algorithm>
#include <utility>

#include "blas/chosen_panels.hpp"
#include "cpu/matrix_packer.hpp"

namespace pestle::cpu {
namespace {

std::int64_t most_groups(std::span<const device::Kernel> kernels) {
  std::int64_t most = 0;
  for (const device::Kernel& kernel : kernels) {
    if (const auto* linear = std::get_if<device::Linear>(&kernel.operation))
      most = std::max(most, layout_of(linear->weight.format).input_room());
  }
  return most;
}

}  // namespace

blas::PackedMatrix matrix_of(const device::WeightMatrix& matrix, const Context& context) {
  return {layout_of(matrix.format), context.buffer(device::Space::weights) + matrix.offset};
}

LinearRunner::LinearRunner(std::span<const device::Kernel> kernels, Isa isa, bool jit, const Tuning& tuning)
    : first_(kernels.data()),
      functions_(isa, jit),
      prepared_(kernels.size()),
      input_groups_(blas::slab_rows * most_groups(kernels) * sizeof(blas::InputGroup)) {
  const std::uint64_t model = fingerprint_of(kernels);
  const device::Linear* first_product = nullptr;
  const device::Linear** vacancy = &first_product;
  for (const device::Kernel& kernel : kernels) {
    const auto* linear = std::get_if<device::Linear>(&kernel.operation);
    if (linear == nullptr) continue;
    Prepared& prepared = prepared_[&kernel - first_];
    *std::exchange(vacancy, &prepared.successor) = linear;
    for (int row_class = 0; row_class < row_classes; ++row_class) {
      if (const auto found = tuning.find({model, linear->weight.format, row_class}); found != tuning.end())
        prepared.tuned.at(row_class) = found->second;
    }
    if (linear->screen) {
      screening_.emplace(linear->weight.format.outputs);
    } else if (jit && !prepared.epilogue.emplace(*linear, kernel.out, functions_).is_generated()) {
      prepared.epilogue.reset();
    }
  }
  *vacancy = first_product;
}

void LinearRunner::run(const device::Kernel& kernel, std::int64_t rows, const Context& context,
                       const std::optional<blas::Blocking>& blocking) {
  const auto& linear = std::get<device::Linear>(kernel.operation);
  const Prepared& prepared = prepared_[&kernel - first_];
  const device::Operand& out = kernel.out;
  const blas::Product product{
      .rows = rows,
      .x = context.row(linear.x),
      .x_stride = linear.x.stride,
      .weights = matrix_of(linear.weight, context),
      .bias = linear.bias ? context.row(*linear.bias) : nullptr,
      .activation = linear.activation,
      .residual = linear.residual ? context.row(*linear.residual) : nullptr,
      .residual_stride = linear.residual ? linear.residual->stride : 0,
      .out = context.row(out),
      .out_stride = out.stride,
      .groups = reinterpret_cast<blas::InputGroup*>(input_groups_.data()),
      .next_weights = matrix_of(prepared.successor->streamed(context.size.best > 0), context),
      .blocking = blocking ? blocking : prepared.tuned[row_class_of(rows)],
      .epilogue = prepared.epilogue ? &*prepared.epilogue : nullptr,
      .bypasses_cache = context.bypasses_cache};
  if (linear.scan) {
    scan_and_refine(product, matrix_of(*linear.scan, context), context.isa, context.pool);
  } else if (linear.screen && context.size.best > 0) {
    screening_->multiply(product, matrix_of(*linear.screen, context), context.size.best, context.isa,
                         context.pool);
  } else {
    multiply(product, context.isa, context.pool);
  }
}

}  // namespace pestle::cpu
