// What each operation means, in the plainest loops: the oracle for rules and kernels, and the constant
// folder. An operation is computed in double precision and its result rounded to float.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/node.hpp"
#include "ir/signature.hpp"

namespace pestle::ir {

using ArgumentValues = std::map<std::string, std::vector<float>>;

/// The result's values, row by row. Several results follow one another. `inputs` has whole sequences, one
/// after another: the interpreter has no cache, so each starts at position 0.
std::vector<float> interpret(const Value& result, const StepInputs& inputs = {},
                             const ArgumentValues& arguments = {});

}  // namespace pestle::ir
