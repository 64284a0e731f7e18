#include "compiler/rewrite.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "ir/layout.hpp"
#include "ir/shift.hpp"

namespace pestle::compiler {
namespace {

using ir::Value;

/// Nodes are the same if they do the same thing to the same inputs.
struct SameWork {
  std::size_t operator()(const Value& node) const {
    auto hash = static_cast<std::size_t>(node->op);
    for (const Value& input : node->inputs) hash = hash * 1000003 + std::hash<Value>{}(input);
    if (const auto* constant = node->attributes.find<ir::Constant>()) {
      hash += constant->file ? std::hash<const void*>{}(constant->view.data)
                             : std::hash<float>{}(constant->values->front());
    }
    if (node->op == ir::Op::argument) hash += std::hash<const void*>{}(node.get());
    const auto mix = [&](std::int64_t number) { hash = hash * 1000003 + number; };
    if (const auto* layout = node->attributes.find<ir::Layout>()) mix(layout->offset);
    if (const auto* columns = node->attributes.find<Range>()) mix(columns->begin);
    if (const auto* shift = node->attributes.find<ir::Shift>()) std::ranges::for_each(shift->offsets, mix);
    return hash;
  }

  bool operator()(const Value& x, const Value& y) const {
    return x == y || (x->op == y->op && x->inputs == y->inputs && x->attributes == y->attributes);
  }
};

/// One sweep. Rules see nodes before their inputs are rebuilt, while what is known of their users still
/// holds.
class Sweep {
 public:
  Sweep(const Value& result, std::span<const Rule> rules, RuleCounts& counts)
      : usage_(result), rules_(rules), counts_(counts) {}

  /// It keeps its own stack, since a user's graph can be thousands of nodes deep.
  Value visit(const Value& root_node) {
    std::vector<Visit> path{start(root_node)};
    while (true) {
      if (Visit& top = path.back(); top.next < top.parts.size()) {
        if (const Value done = find(top.parts[top.next])) {
          top.parts[top.next++] = done;
        } else {
          path.push_back(start(top.parts[top.next]));
        }
        continue;
      }
      Value result = finish(path.back());
      path.pop_back();
      if (path.empty()) return result;
      path.back().parts[path.back().next++] = std::move(result);
    }
  }

 private:
  struct Visit {
    Value node;
    bool is_replaced = false;
    /// Its replacement, or else its inputs. Those before `next` have been swept.
    std::vector<Value> parts;
    std::size_t next = 0;
  };

  Value find(const Value& node) {
    const auto done = visited_.find(node);
    if (done == visited_.end()) return nullptr;
    if (done->first != node) ++counts_["repeated-code"];
    return done->second;
  }

  Visit start(const Value& node) {
    if (Value replacement = apply_first_rule(node)) return {node, true, {std::move(replacement)}};
    return {node, false, node->inputs, is_weight_stack(node) ? node->inputs.size() : 0};
  }

  Value apply_first_rule(const Value& node) {
    Match match{usage_, {node}};
    for (const Rule& rule : rules_) {
      if (!rule.pattern.matches(node, match)) continue;
      if (Value replacement = rule.result(match)) {
        ++counts_[rule.name];
        return replacement;
      }
    }
    return nullptr;
  }

  Value finish(Visit& visit) {
    Value result = visit.is_replaced ? visit.parts[0] : with_inputs(visit.node, std::move(visit.parts));
    if (!visit.is_replaced) {
      const auto [kept, is_new] = built_.insert(result);
      if (!is_new) ++counts_["repeated-code"];
      result = *kept;
    }
    visited_.emplace(visit.node, result);
    return result;
  }

  Usage usage_;
  std::span<const Rule> rules_;
  RuleCounts& counts_;
  std::unordered_map<Value, Value, SameWork, SameWork> visited_;
  std::unordered_set<Value, SameWork, SameWork> built_;
};

}  // namespace

Value rewrite(Value result, std::span<const Rule> rules, RuleCounts& counts) {
  while (true) {
    Value next = Sweep(result, rules, counts).visit(result);
    if (next == result) return result;
    result = std::move(next);
  }
}

}  // namespace pestle::compiler
