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
  ExpertRunner(std::span<const device::Kernel> kernels, int threads);

  void run(const device::Experts& mixture, std::int64_t rows, const device::Operand& out,
           const Context& context);

 private:
  /// The most that any of the mixtures has.
  struct Needs {
    std::int64_t experts = 0;
    std::int64_t visits = 0;
    std::int64_t width = 0;
    std::int64_t inner = 0;
    std::int64_t input_room = 0;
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

  /// Some of one expert's visits: as many as a product takes at once.
  struct Block {
    std::int32_t expert;
    Range places;
  };

  class Pass;

  static Needs needs_of(std::span<const device::Kernel> kernels);
  ExpertRunner(const Needs& needs, int threads);

  void sort_visits(const device::Experts& mixture, Range tokens, const Context& context);
  bool blocks_divide_evenly(int threads) const;
  void add_results(std::int64_t chosen, Range tokens, const device::Operand& out,
                   const Context& context) const;

  std::vector<ir::Route> routes_;     // By visit; a token's visits are consecutive.
  std::vector<std::int32_t> places_;  // Each visit's row.
  std::vector<std::int32_t> visits_;  // Each row's visit.
  std::vector<std::int32_t> ends_;    // Where each expert's rows end.
  std::vector<Block> blocks_;
  std::vector<blas::Product> products_;
  std::int64_t block_rows_;  // The most that one can have.
  std::int64_t row_groups_;
  Rows outer_;  // The experts' inputs, and later their results.
  Rows hidden_;
  PageMemory input_groups_;
};

}  // namespace pestle::cpu
