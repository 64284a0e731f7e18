// Matrices in their quantized and stored-width packings, for testing the kernels alone.
#pragma once

#include <algorithm>
#include <vector>

#include "blas/balance.hpp"
#include "blas/quantize_weights.hpp"
#include "blas/screening.hpp"

namespace pestle::test {

inline ThreadPool& pool_of(std::int64_t threads) {
  static ThreadPool pools[] = {ThreadPool(1), ThreadPool(2), ThreadPool(3)};
  return pools[threads - 1];
}

class PackedWeights {
 public:
  /// `values` is row-major. A quantized matrix is followed by the norms that make it a screen.
  PackedWeights(const blas::PackedLayout& layout, const std::vector<float>& values,
                const std::vector<double>& input_power = {})
      : PackedWeights(layout, values, balance(layout, values, input_power)) {}

  PackedWeights(const blas::PackedLayout& layout, const std::vector<float>& values,
                const std::vector<float>& header)
      : layout_(layout), bytes_(layout.bytes() + layout.panels() * sizeof(blas::PanelNorms)) {
    const MatrixView parts[] = {view_of(layout, values)};
    std::ranges::copy(std::as_bytes(std::span(header)), bytes_.begin());
    auto* norms = reinterpret_cast<blas::PanelNorms*>(bytes_.data() + layout.bytes());
    for (std::int64_t panel = 0; panel < layout.panels(); ++panel) {
      std::byte* out = bytes_.data() + layout.header_bytes() + panel * layout.panel_bytes();
      if (layout.quantized()) {
        quantize_panel(layout, parts, header, panel, out);
        norms[panel] = measure_panel(layout, parts, header, panel, out);
      } else {
        pack_panel(layout, parts, panel, out);
      }
    }
  }

  blas::PackedMatrix matrix() const { return {layout_, bytes_.data()}; }

 private:
  static MatrixView view_of(const blas::PackedLayout& layout, const std::vector<float>& values) {
    return {DType::f32, reinterpret_cast<const std::byte*>(values.data()), layout.sections * layout.outputs,
            layout.inputs, layout.inputs};
  }

  static std::vector<float> balance(const blas::PackedLayout& layout, const std::vector<float>& values,
                                    std::vector<double> input_power) {
    if (!layout.quantized()) return {};
    input_power.resize(layout.inputs, 1);
    const MatrixView parts[] = {view_of(layout, values)};
    return balance_inputs(layout, parts, input_power, pool_of(2));
  }

  blas::PackedLayout layout_;
  std::vector<std::byte> bytes_;
};

/// The operands of a product with no epilogue.
struct PlainProduct {
  PlainProduct(const std::vector<float>& x, const blas::PackedMatrix& weights)
      : out(x.size() / weights.layout.inputs * weights.layout.outputs),
        groups(x.size() / weights.layout.inputs * weights.layout.input_room()),
        product{.rows = std::ssize(x) / weights.layout.inputs,
                .x = x.data(),
                .x_stride = weights.layout.inputs,
                .weights = weights,
                .out = out.data(),
                .out_stride = weights.layout.outputs,
                .groups = groups.data()} {}

  std::vector<float> out;
  std::vector<blas::InputGroup> groups;
  blas::Product product;
};

inline std::vector<float> multiply(const std::vector<float>& x, const PackedWeights& weights,
                                   Isa isa = supported_isas().back(), std::int64_t threads = 2) {
  PlainProduct plain(x, weights.matrix());
  multiply(plain.product, isa, pool_of(threads));
  return plain.out;
}

}  // namespace pestle::test
