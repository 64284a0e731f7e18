#pragma once

#include <array>

#include "blas/product.hpp"
#include "cpu/row_function.hpp"

namespace pestle::cpu {

/// A product's bias, activation, gate and residual, as a region over one tile of its sums.
class GeneratedEpilogue final : public blas::Epilogue {
 public:
  GeneratedEpilogue(const device::Linear& linear, const device::Operand& out, RowFunctions& functions);

  /// If not, the precompiled epilogue is the quicker.
  bool is_generated() const;
  void finish(const blas::PanelEpilogue& first, int panels) const override;

 private:
  std::array<const RowFunction*, blas::tile_panels> functions_{};  // By the number of panels, less one.
};

}  // namespace pestle::cpu
