// Fits, on the model's own text, what `--draft auto` guesses its tokens by.
#pragma once

#include <vector>

#include "quantizer/input_moments.hpp"
#include "quantizer/subject.hpp"

namespace pestle::quantizer {

class GuessFitting {
 public:
  /// `head` is the model's output head, whose rows stand for tokens.
  GuessFitting(const MatrixView& head, Algebra& algebra);

  /// `hidden` has the head's input after each token of the first few passages. Returns the other passages. A
  /// user's text is left out, so that none of it is stored.
  std::span<const Passage> add(std::span<const Passage> passages, const ConstRows& hidden);

  /// Lends `save` the tensors of formats/guess_tensors.hpp.
  void finish(FunctionRef<void(const TensorMap&)> save);

 private:
  void add(const Passage& passage, const ConstRows& hidden);
  void copy_row(TokenId token, float* to) const;
  /// Gives the map, and fills in its offset.
  ir::Constant fit_map(std::vector<float>& offset);
  std::vector<TokenId> commonest_tokens() const;

  MatrixView head_;
  Algebra& algebra_;
  /// Of a constant and the map's inputs, with those and its outputs.
  OwnedRows sums_;
  InputMoments map_inputs_;
  InputMoments head_inputs_;
  std::vector<TokenId> text_;
};

}  // namespace pestle::quantizer
