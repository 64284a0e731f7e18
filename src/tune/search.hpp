// Finding the quickest variant in few trials. The first variant is the untuned one.
#pragma once

#include <random>
#include <span>

#include "base/function_ref.hpp"
#include "tune/cost_model.hpp"

namespace pestle::tune {

/// The logarithm of a variant's time over the first's.
using Measure = FunctionRef<double(std::size_t variant)>;

/// A fifth of them, or all if they are few.
std::size_t trials_for(std::size_t variants);

/// Each trial goes to the variant with the best hope in the model, which learns from it. It stops early when
/// `has_time` says no.
std::size_t guided_search(CostModel& model, std::span<const Features> variants, Measure measure,
                          FunctionRef<bool()> has_time);

/// For comparison: as many trials, drawn by chance.
std::size_t random_search(std::size_t variants, Measure measure, std::mt19937& generator);

}  // namespace pestle::tune
