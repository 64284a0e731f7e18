// The ways in which one kind of product can be run. All give the same bits.
#pragma once

#include <vector>

#include "cpu/tuning.hpp"
#include "tune/cost_model.hpp"

namespace pestle::tune {

/// The untuned one is first.
struct Variants {
  std::vector<blas::Blocking> blockings;
  std::vector<Features> features;
};

Variants variants_of(const device::MatrixFormat& format, std::int64_t rows, Isa isa);

}  // namespace pestle::tune
