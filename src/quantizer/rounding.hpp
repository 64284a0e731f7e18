#pragma once

#include <deque>
#include <span>
#include <vector>

#include "quantizer/input_moments.hpp"
#include "quantizer/subject.hpp"

namespace pestle::quantizer {

/// Quantizes whole tensors, and holds the results as the stored format has them.
class Rounding {
 public:
  Rounding(const Widths& widths, Algebra& algebra) : widths_(widths), algebra_(algebra) {}

  /// These matrices have the same inputs. They get one header, so that those of one width can be one product.
  void add(std::span<const ir::Constant> matrices, InputMoments& moments);

  /// Valid for as long as this is.
  const TensorMap& tensors() const { return tensors_; }

 private:
  void round(const ir::Constant& matrix, std::span<const float> header,
             std::span<const blas::Feedback> feedback);

  const Widths& widths_;
  Algebra& algebra_;
  std::deque<std::vector<float>> headers_;
  std::deque<std::vector<std::byte>> bytes_;
  TensorMap tensors_;
};

}  // namespace pestle::quantizer
