#include "compiler/fusion.hpp"

#include <algorithm>
#include <unordered_map>

#include "compiler/usage.hpp"

namespace pestle::compiler {
namespace {

using ir::Value;

bool is_fusable(ir::Op op) { return is_elementwise(op) || op == ir::Op::row_sum || op == ir::Op::head_sum; }

/// Maps each fusable node to the last node of its region.
std::unordered_map<Value, Value> assign_regions(const Usage& usage) {
  std::unordered_map<Value, Value> last_of;
  for (auto node = usage.order().rbegin(); node != usage.order().rend(); ++node) {
    if (!is_fusable((*node)->op)) continue;
    const std::span<const Value> users = usage.users(*node);
    const auto joins = [&](const Value& user) {
      return last_of.contains(user) && last_of.at(user) == last_of.at(users[0]) &&
             user->shape.rows == (*node)->shape.rows;
    };
    last_of.emplace(*node,
                    !users.empty() && std::ranges::all_of(users, joins) ? last_of.at(users[0]) : *node);
  }
  return last_of;
}

struct Outline {
  std::vector<Value> inputs;
  ir::Attributes steps;
};

Outline outline(const std::vector<Value>& members) {
  std::vector<Value> slots;
  const auto contains = [](const std::vector<Value>& values, const Value& value) {
    return std::ranges::find(values, value) != values.end();
  };
  for (const Value& member : members) {
    for (const Value& input : member->inputs) {
      if (!contains(members, input) && !contains(slots, input)) slots.push_back(input);
    }
  }
  const std::vector<Value> inputs = slots;
  ir::Region steps;
  for (const Value& member : members) {
    ir::RegionStep step{.op = member->op, .columns = member->shape.columns};
    if (member->op == ir::Op::activate) step.activation = member->get<Activation>();
    if (member->op == ir::Op::head_sum) step.head_size = member->get<ir::HeadOptions>().head_size;
    for (const Value& input : member->inputs)
      step.operands.push_back(static_cast<int>(std::ranges::find(slots, input) - slots.begin()));
    steps.push_back(std::move(step));
    slots.push_back(member);
  }
  return {inputs, steps};
}

}  // namespace

Value fuse_regions(const Value& result) {
  const Usage usage(result);
  const std::unordered_map<Value, Value> last_of = assign_regions(usage);
  std::unordered_map<Value, std::vector<Value>> members;
  std::unordered_map<Value, Value> fused;
  const auto rebuild = [&](ir::Op op, std::vector<Value> inputs, const ir::Attributes& attributes) {
    for (Value& input : inputs) input = fused.at(input);
    return make(op, std::move(inputs), attributes);
  };
  for (const Value& node : usage.order()) {
    const auto region = last_of.find(node);
    if (region == last_of.end()) {
      fused.emplace(node, rebuild(node->op, node->inputs, node->attributes));
      continue;
    }
    members[region->second].push_back(node);
    if (region->second != node) continue;
    const auto [inputs, steps] = outline(members[node]);
    fused.emplace(node, rebuild(ir::Op::region, inputs, steps));
  }
  return fused.at(result);
}

}  // namespace pestle::compiler
