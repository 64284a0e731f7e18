#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/page_memory.hpp"
#include "blas/product.hpp"
#include "cpu/context.hpp"
#include "ir/ops/route.hpp"

namespace pestle::cpu {

void run(const device::Route& route, std::int64_t rows, const device::Operand& out, const Context& context);

/// Runs a plan's mixtures of experts, with the working memory that the largest of them needs.
///
/// A visit is one token's pass through one expert. Visits are sorted by expert, so that each expert's rows
/// are together and its weights are read once.
class ExpertRunner {
 public:
  explicit ExpertRunner(std::span<const device::Kernel> kernels);

  void run(const device::Experts& mixture, std::int64_t rows, const device::Operand& out,
           const Context& context);

 private:
  /// The most that any of the mixtures has.
  struct Needs {
    std::int64_t experts = 0;
    std::int64_t visits = 0;
    std::int64_t width = 0;
    std::int64_t inner = 0;
  };

  /// A row for each visit, in sorted order.
  struct Rows {
    Rows(std::int64_t count, std::int64_t columns);
    float* operator[](std::int64_t row) const {
      return reinterpret_cast<float*>(memory.data()) + row * stride;
    }

    std::int64_t stride;
    PageMemory memory;
  };

  static Needs needs_of(std::span<const device::Kernel> kernels);
  explicit ExpertRunner(const Needs& needs);

  void sort_visits(const device::Experts& mixture, Range tokens, const Context& context);
  /// Every visit's row times its expert's matrix. `input_of(visit)` gives that row; if it is needed among the
  /// others and is not there already, it is copied to `in`.
  void multiply(std::span<const device::WeightMatrix> matrices, Activation activation,
                FunctionRef<const float*(std::int64_t visit)> input_of, const Rows& in, const Rows& out,
                const Context& context);
  void add_results(std::int64_t chosen, Range tokens, const device::Operand& out,
                   const Context& context) const;

  std::vector<ir::Route> routes_;     // By visit; a token's visits are consecutive.
  std::vector<std::int32_t> places_;  // Each visit's row.
  std::vector<std::int32_t> ends_;    // Where each expert's rows end.
  std::vector<blas::Product> products_;
  Rows outer_;  // The experts' inputs, and later their results.
  Rows hidden_;
  PageMemory input_groups_;
};

}  // namespace pestle::cpu
