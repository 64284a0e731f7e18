// Finds a product's largest outputs while reading few of its weights.
//
// A quantized copy of the matrix, the screen, gives each output an approximate value and a proven bound on
// its error. Only the panels whose bound reaches the best exact values so far are computed in full.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "blas/product.hpp"

namespace pestle::blas {

/// The norms that bound the errors of one panel's outputs. They follow the screen's last panel.
struct PanelNorms {
  float error[panel_width];        ///< Of the transformed weights less their codes' values.
  float transformed[panel_width];  ///< Of the transformed weights.
  float plain[panel_width];        ///< Of the weights, plus that of the means.
};

/// Measures a quantized panel against its source, so the bound does not rest on how the codes were chosen.
PanelNorms measure_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                         std::span<const float> header, std::int64_t panel, const std::byte* quantized);

class Screening {
 public:
  /// Beyond this many rows times outputs wanted, the dense product is about as fast.
  static constexpr std::int64_t max_wanted = 256;

  explicit Screening(std::int64_t outputs);

  /// Computes a product that has no epilogue. In each row, the `best` largest outputs and any that tie with
  /// them have the bits that `multiply` gives; each other output has those bits or is minus infinity. Returns
  /// how many of the dense panels were read. Allocates nothing.
  std::int64_t multiply(const Product& product, const PackedMatrix& screen, std::int64_t best, Isa isa,
                        ThreadPool& pool);

 private:
  struct Candidate {
    float ceiling;  ///< No output of the panel is larger.
    std::int32_t panel;
  };

  class Row;

  std::vector<Candidate> candidates_;
  std::vector<float> exact_;
};

}  // namespace pestle::blas
