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
  /// The same for the hidden values of one of an `experts` node's experts. They are too many to remember.
  std::vector<double> estimate_hidden(const ir::Value& mixture, std::int64_t expert, ThreadPool& pool,
                                      OnRead on_read);

 private:
  /// For a value that depends on the mixture's input alone.
  std::vector<double> inside(const ir::Value& mixture, const ir::Value& value, ThreadPool& pool,
                             OnRead on_read);
  std::vector<double> derive_mixture(const ir::Value& node, ThreadPool& pool, OnRead on_read);
  const std::vector<double>& look_up(const ir::Value& value, ThreadPool& pool, OnRead on_read);
  std::vector<double> derive(const ir::Value& node, ThreadPool& pool, OnRead on_read);

  std::unordered_map<ir::Value, std::vector<double>> known_;
};

}  // namespace pestle::compiler
