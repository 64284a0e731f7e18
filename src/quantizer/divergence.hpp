// How far one model's predictions are from another's.
#pragma once

#include <span>

#include "quantizer/subject.hpp"

namespace pestle::quantizer {

struct Divergence {
  double nats = 0;  ///< KL divergence, added up over the rows.
  std::int64_t same_best = 0;
  std::int64_t rows = 0;

  void add(const Divergence& other) {
    *this = {nats + other.nats, same_best + other.same_best, rows + other.rows};
  }
  double mean() const { return nats / static_cast<double>(rows); }
};

/// Of rows of logits. Throws if they are not numbers.
Divergence divergence_of(const ConstRows& reference, const ConstRows& other, Algebra& algebra);

/// Of two models over what the passages' author wrote. Each goes through them a stage at a time.
Divergence compare_models(const Subject& reference, const Subject& other, std::span<const Passage> passages,
                          Algebra& algebra, const Report& report);

}  // namespace pestle::quantizer
