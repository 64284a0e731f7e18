#pragma once

#include <span>
#include <vector>

#include "base/page_memory.hpp"
#include "blas/product.hpp"
#include "cpu/context.hpp"

namespace pestle::cpu {

/// Packs the second matrix as weights are packed, so the bits are those that it would give as a constant.
class MatmulRunner {
 public:
  explicit MatmulRunner(std::span<const device::Kernel> kernels);

  void run(const device::Matmul& matmul, std::int64_t rows, const device::Operand& out,
           const Context& context);

 private:
  PageMemory panels_;
  std::vector<blas::Product> products_;
};

}  // namespace pestle::cpu
