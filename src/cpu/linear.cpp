#include "cpu/linear.hpp"

#include <algorithm>

#include "cpu/matrix_packer.hpp"

namespace pestle::cpu {
namespace {

std::vector<const device::Linear*> products_of(std::span<const device::Kernel> kernels) {
  std::vector<const device::Linear*> products;
  for (const device::Kernel& kernel : kernels) {
    if (const auto* linear = std::get_if<device::Linear>(&kernel.operation)) products.push_back(linear);
  }
  return products;
}

std::int64_t most_groups(std::span<const device::Kernel> kernels) {
  std::int64_t most = 0;
  for (const device::Linear* product : products_of(kernels))
    most = std::max(most, layout_of(product->weight.format).groups());
  return most;
}

}  // namespace

blas::PackedMatrix matrix_of(const device::WeightMatrix& matrix, const Context& context) {
  return {layout_of(matrix.format), context.buffer(device::Space::weights) + matrix.offset};
}

LinearRunner::LinearRunner(std::span<const device::Kernel> kernels)
    : input_groups_(blas::slab_rows * most_groups(kernels) * sizeof(blas::InputGroup)) {
  const std::vector<const device::Linear*> products = products_of(kernels);
  for (std::size_t i = 0; i < products.size(); ++i) {
    successors_.emplace(products[i], products[(i + 1) % products.size()]);
    if (products[i]->screen) screening_.emplace(products[i]->weight.format.outputs);
  }
}

void LinearRunner::run(const device::Linear& linear, std::int64_t rows, const device::Operand& out,
                       const Context& context) {
  const blas::Product product{.rows = rows,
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
                              .next_weights = matrix_of(successors_.at(&linear)->weight, context)};
  if (linear.screen && context.size.best > 0) {
    screening_->multiply(product, matrix_of(*linear.screen, context), context.size.best, context.isa,
                         context.pool);
  } else {
    multiply(product, context.isa, context.pool);
  }
}

}  // namespace pestle::cpu
