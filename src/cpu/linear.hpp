#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/page_memory.hpp"
#include "blas/screening.hpp"
#include "cpu/context.hpp"
#include "cpu/epilogue.hpp"
#include "cpu/tuning.hpp"

namespace pestle::cpu {

blas::PackedMatrix matrix_of(const device::WeightMatrix& matrix, const Context& context);

/// Runs a plan's products, with the working memory that the largest of them needs.
class LinearRunner {
 public:
  LinearRunner(std::span<const device::Kernel> kernels, Isa isa, bool jit, const Tuning& tuning);

  /// `kernel` is one of those that it was made with. `blocking` overrides the tuning.
  void run(const device::Kernel& kernel, std::int64_t rows, const Context& context,
           const std::optional<blas::Blocking>& blocking = std::nullopt);

 private:
  struct Prepared {
    const device::Linear* successor = nullptr;
    std::optional<GeneratedEpilogue> epilogue;
    std::array<std::optional<blas::Blocking>, row_classes> tuned;
  };

  const device::Kernel* first_;
  RowFunctions functions_;
  std::vector<Prepared> prepared_;  // For each kernel.
  PageMemory input_groups_;
  std::optional<blas::Screening> screening_;  // Only a plan's result is screened.
};

}  // namespace pestle::cpu
