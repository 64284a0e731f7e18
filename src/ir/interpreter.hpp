// What each operation means, in the plainest loops: the oracle for rules and kernels, and the constant
// folder. An operation is computed in double precision and its result rounded to float.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace pestle::ir {

/// Whole sequences, one after another: the interpreter has no cache, so each starts at position 0.
struct StepInputs {
  std::vector<std::int32_t> token_ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> output_indices;
  std::vector<std::int32_t> token_types;
  std::vector<std::int32_t> position_ids;
  std::map<std::string, std::vector<float>> arguments;
};

/// The result's values, row by row. Several results follow one another.
std::vector<float> interpret(const Value& result, const StepInputs& inputs = {});

}  // namespace pestle::ir
