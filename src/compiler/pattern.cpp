#include "compiler/pattern.hpp"

#include <algorithm>

namespace pestle::compiler {

Pattern Pattern::as(Capture name) const {
  Pattern named = *this;
  named.capture = name;
  return named;
}

Pattern Pattern::where(Condition condition) const {
  Pattern narrowed = *this;
  narrowed.conditions.push_back(condition);
  return narrowed;
}

Pattern Pattern::used_once() const {
  return where([](const ir::Value& node, const Usage& usage) { return usage.users(node).size() == 1; });
}

bool Pattern::matches(const ir::Value& node, Match& match) const {
  if (op && node->op != *op) return false;
  if (!std::ranges::all_of(conditions, [&](Condition holds) { return holds(node, match.usage); }))
    return false;
  if (capture) match.captured[*capture] = node;
  const auto inputs_match = [&](bool swapped) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].matches(node->inputs[swapped ? 1 - i : i], match)) return false;
    }
    return true;
  };
  const bool commutes = node->op == ir::Op::add || node->op == ir::Op::multiply;
  return inputs_match(false) || (commutes && inputs_match(true));
}

Pattern op(ir::Op op, std::vector<Pattern> inputs) { return {.op = op, .inputs = std::move(inputs)}; }

Pattern any(std::optional<Capture> name) { return {.capture = name}; }

}  // namespace pestle::compiler
