#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/node.hpp"

namespace pestle::compiler {

/// Rewriting takes a stack of constants whole: a mixture of experts has thousands of them, and no rule
/// applies.
bool is_weight_stack(const ir::Value& node);

/// Who uses each node of a graph. The parts of a weight stack, and nodes from outside the graph, have no
/// users.
class Usage {
 public:
  explicit Usage(const ir::Value& result);

  /// The graph's nodes, inputs first.
  const std::vector<ir::Value>& order() const { return order_; }
  /// Each user once, in graph order.
  std::span<const ir::Value> users(const ir::Value& node) const;
  /// Whether an operation on whole sequences, such as attention, reads the node, directly or not.
  bool needs_every_token(const ir::Value& node) const;

 private:
  struct Facts {
    std::vector<ir::Value> users;
    bool needs_every_token = false;
  };

  std::vector<ir::Value> order_;
  std::unordered_map<const ir::Node*, Facts> facts_;
};

}  // namespace pestle::compiler
