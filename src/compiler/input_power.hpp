// How loud each of a value's columns is, estimated from the weights alone.
#pragma once

#include <vector>

#include "base/thread_pool.hpp"
#include "ir/node.hpp"

namespace pestle::compiler {

/// Each column's mean square, if every normalised value had a mean square of 1 and all were independent.
/// A quantizer spends its precision by this, with no calibration text.
std::vector<double> estimate_power(const ir::Value& value, ThreadPool& pool);

}  // namespace pestle::compiler
