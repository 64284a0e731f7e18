#include "compiler/usage.hpp"

#include <ranges>

#include "ir/descriptor.hpp"
#include "ir/ops.hpp"

namespace pestle::compiler {

bool is_weight_stack(const ir::Value& node) { return node->op == ir::Op::stack && is_stored(node); }

Usage::Usage(const ir::Value& result) : order_(ir::topological_order(result)) {
  facts_.reserve(order_.size());
  for (const ir::Value& node : order_) {
    if (is_weight_stack(node)) continue;
    for (const ir::Value& input : node->inputs) {
      std::vector<ir::Value>& users = facts_[input.get()].users;
      if (users.empty() || users.back() != node) users.push_back(node);
    }
  }
  for (const ir::Value& node : std::views::reverse(order_)) {
    if (is_weight_stack(node)) continue;
    if (descriptor(node->op).reads != ir::Extent::sequence && !needs_every_token(node)) continue;
    for (const ir::Value& input : node->inputs) facts_[input.get()].needs_every_token = true;
  }
}

std::span<const ir::Value> Usage::users(const ir::Value& node) const {
  const auto found = facts_.find(node.get());
  if (found == facts_.end()) return {};
  return found->second.users;
}

bool Usage::needs_every_token(const ir::Value& node) const {
  const auto found = facts_.find(node.get());
  return found != facts_.end() && found->second.needs_every_token;
}

}  // namespace pestle::compiler
