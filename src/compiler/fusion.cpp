#include "compiler/fusion.hpp"

#include <algorithm>
#include <unordered_set>

#include "compiler/schedule.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/region.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;

bool is_fusable(Op op) { return is_elementwise(op) || is_along_rows(op); }

struct Outline {
  std::vector<Value> inputs;
  ir::Attributes steps;
};

Outline outline(const std::vector<Value>& members) {
  std::unordered_map<Value, int> slots;
  for (const Value& member : members) slots.emplace(member, 0);
  std::vector<Value> inputs;
  for (const Value& member : members) {
    for (const Value& input : member->inputs) {
      if (slots.emplace(input, static_cast<int>(inputs.size())).second) inputs.push_back(input);
    }
  }
  ir::Region steps;
  for (const Value& member : members) {
    ir::RegionStep step{.op = member->op, .columns = member->shape.columns};
    if (member->op == Op::activate) step.activation = member->get<Activation>();
    if (member->op == Op::head_sum) step.head_size = member->get<ir::HeadOptions>().head_size;
    for (const Value& input : member->inputs) step.operands.push_back(slots.at(input));
    slots.at(member) = static_cast<int>(inputs.size() + steps.size());
    steps.push_back(std::move(step));
  }
  return {inputs, steps};
}

/// Only a region can read a shift.
Value copy(const Value& view) {
  if (view->op != Op::shift) return ir::join({view});
  return make(Op::region, {view, ir::scalar(1)},
              ir::Region{{.op = Op::multiply, .operands = {0, 1}, .columns = view->shape.columns}});
}

/// Adds a copy wherever a fused array program uses a view that its user cannot read, and gives each result
/// a kernel of its own.
Value add_copies(const Value& results) {
  return rebuild(results, [](const Value& node, std::vector<Value> inputs) {
    std::unordered_set<Value> claimed;
    for (Value& input : inputs) {
      if ((input->op == Op::shift && node->op != Op::region) ||
          (input->op == Op::slice && descriptor(node->op).reads_flat))
        input = copy(input);
      if (node->op != Op::results) continue;
      while (input->op == Op::reshape) input = input->inputs[0];
      if (!is_kernel(input) || !claimed.insert(input).second) input = copy(input);
    }
    return with_inputs(node, std::move(inputs));
  });
}

Value fuse(const Value& result, const RegionEnds& ends) {
  std::unordered_map<Value, std::vector<Value>> members;
  std::unordered_map<Value, Value> operands;  // What each input of a member has become.
  const Value fused = rebuild(result, [&](const Value& node, std::vector<Value> inputs) {
    const auto end = ends.find(node);
    if (end == ends.end()) return with_inputs(node, std::move(inputs));
    for (std::size_t i = 0; i < inputs.size(); ++i) operands.emplace(node->inputs[i], inputs[i]);
    members[end->second].push_back(node);
    if (end->second != node) return node;
    auto [outside, steps] = outline(members[node]);
    for (Value& input : outside) input = operands.at(input);
    return make(Op::region, std::move(outside), std::move(steps));
  });
  return result->op == Op::results ? add_copies(fused) : fused;
}

}  // namespace

RegionEnds assign_regions(const Usage& usage) {
  RegionEnds last_of;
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

Value fuse_regions(const Value& result) { return fuse(result, assign_regions(Usage(result))); }

Value fuse_nothing(const Value& result) {
  RegionEnds ends = assign_regions(Usage(result));
  for (auto& [node, end] : ends) end = node;
  return fuse(result, ends);
}

}  // namespace pestle::compiler
