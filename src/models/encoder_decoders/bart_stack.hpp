// The layers of BART's encoder and decoder, which Whisper has too.
#pragma once

#include <cstdint>
#include <string>

#include "models/layers/blocks.hpp"

namespace pestle::models {

class BartStack {
 public:
  struct Style {
    bool norms_first = false;  ///< Before each block, and not after its sum.
    bool keys_have_bias = true;
  };

  /// `side` is "encoder" or "decoder", with which its config keys and its tensors' names begin.
  BartStack(const Config& config, const Weights& body, const std::string& side, Style style);

  Value norm(const Value& x, const Weights& w) const;
  Value run(Value x) const;
  /// For a decoder: the end of its encoder's graph.
  Value keep(const Value& encoded) const;

  Weights weights;

 private:
  Value keys(const Value& x, const Weights& w) const;
  Value project(const Value& x, const Weights& w) const { return dense(x, w, width_, with_bias); }

  Style style_;
  bool is_decoder_;
  std::int64_t width_;
  std::int64_t head_size_;
  std::int64_t inner_;
  int layers_;
  Activation activation_;
};

}  // namespace pestle::models
