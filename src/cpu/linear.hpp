#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "base/page_memory.hpp"
#include "blas/screening.hpp"
#include "cpu/context.hpp"

namespace pestle::cpu {

blas::PackedMatrix matrix_of(const device::WeightMatrix& matrix, const Context& context);

/// Runs a plan's products, with the working memory that the largest of them needs.
class LinearRunner {
 public:
  explicit LinearRunner(std::span<const device::Kernel> kernels);

  /// `linear` is one of the kernels'.
  void run(const device::Linear& linear, std::int64_t rows, const device::Operand& out,
           const Context& context);

 private:
  std::unordered_map<const device::Linear*, const device::Linear*> successors_;
  PageMemory input_groups_;
  std::optional<blas::Screening> screening_;  // Only a plan's result is screened.
};

}  // namespace pestle::cpu
