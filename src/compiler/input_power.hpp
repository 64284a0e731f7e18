// How loud each of a value's columns is, estimated from the weights alone.
#pragma once

#include <unordered_map>
#include <vector>

#include "base/thread_pool.hpp"
#include "ir/node.hpp"

namespace pestle::compiler {

/// Follows mean squares through a graph as if all its values were independent. A quantizer spends its
/// precision by the result, with no calibration text.
class PowerEstimator {
 public:
  using OnRead = FunctionRef<void(const ir::Constant& matrix)>;

  /// Each column's mean square. It reads the weights that lead to the value, unless an earlier call has.
  const std::vector<double>& estimate(const ir::Value& value, ThreadPool& pool, OnRead on_read);

 private:
  const std::vector<double>& look_up(const ir::Value& value, ThreadPool& pool, OnRead on_read);
  std::vector<double> derive(const ir::Value& node, ThreadPool& pool, OnRead on_read);

  std::unordered_map<ir::Value, std::vector<double>> known_;
};

}  // namespace pestle::compiler
