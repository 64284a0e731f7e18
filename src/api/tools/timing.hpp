#pragma once

#include <vector>

#include "pestle/graph.hpp"

namespace pestle::graph {

/// Runs a second, for each repetition, on inputs of noise. On a GPU only the kernels count, and not the
/// copies.
std::vector<double> time_program(const std::vector<Array>& inputs, const Array& output, int repetitions,
                                 const LoadOptions& options);

}  // namespace pestle::graph
