// Spends a model's bits where they take most off its KL divergence.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "quantizer/subject.hpp"

namespace pestle::quantizer {

/// Tensors that one product needs, and that therefore have one width.
struct Unit {
  std::vector<std::string> names;
  std::int64_t weights = 0;
  /// The KL divergence that its errors alone cause, at the model's nominal width.
  double sensitivity = 0;
};

/// The layers' matrices that `teacher` has quantized, in the order of the graph.
std::vector<Unit> find_units(const Subject& subject, const TensorMap& checkpoint,
                             const compiler::Plan& teacher);

/// Every unit has `bits`, and the token tables have as many as they need beside that.
Widths even_widths(std::span<const Unit> units, const Subject& subject, const compiler::Plan& teacher,
                   int bits);

/// Changes the units' widths, by their sensitivities.
void share_out_bits(std::span<const Unit> units, int bits, Widths& widths);

}  // namespace pestle::quantizer
