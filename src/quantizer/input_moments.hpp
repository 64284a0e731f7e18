// What a product's inputs were like, and so how its weights are best rounded.
#pragma once

#include <span>
#include <vector>

#include "blas/quantize_weights.hpp"
#include "quantizer/algebra.hpp"

namespace pestle::quantizer {

class InputMoments {
 public:
  /// Without `for_feedback`, only each input's power is measured, which is far quicker.
  InputMoments(std::int64_t inputs, bool for_feedback);

  /// `x` has a row for each token.
  void add(const ConstRows& x, Algebra& algebra);

  bool is_finite() const;
  /// How loud each input is, for `balance_inputs`.
  std::vector<double> power() const;
  /// For weights with this header. It uses up the moments, and is empty if they were not measured for it.
  std::vector<blas::Feedback> take_feedback(std::span<const float> header, Algebra& algebra);

 private:
  /// The sums of the products of some inputs with each other.
  struct Block {
    Range inputs;
    OwnedRows sums;
  };

  std::vector<double> squares_;
  std::vector<Block> blocks_;
  std::int64_t tokens_ = 0;
};

}  // namespace pestle::quantizer
