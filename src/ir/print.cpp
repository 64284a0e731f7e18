#include "ir/print.hpp"

#include <fmt/format.h>

#include <array>
#include <unordered_map>

#include "ir/descriptor.hpp"

namespace pestle::ir {

std::string_view name_of(Op op) { return descriptor(op).name; }

std::string_view name_of(Activation activation) {
  constexpr std::array names{"none", "relu", "silu", "gelu", "gelu_tanh", "tanh", "sigmoid"};
  return names.at(static_cast<std::size_t>(activation));
}

std::string label(const Node& node) {
  const auto own_label = descriptor(node.op).label;
  return own_label != nullptr ? own_label(node) : std::string(name_of(node.op));
}

std::string describe(const Shape& shape) {
  if (shape.rows == token_rows) return fmt::format("tokens x {}", shape.columns);
  if (shape.rows == output_rows) return fmt::format("outputs x {}", shape.columns);
  return fmt::format("{} x {}", shape.rows.count, shape.columns);
}

std::string print(const Value& result) {
  std::unordered_map<const Node*, std::size_t> numbers;
  std::string text;
  for (const Value& node : topological_order(result)) {
    std::string operands;
    for (const Value& input : node->inputs)
      operands += fmt::format("{}%{}", operands.empty() ? "" : ", ", numbers[input.get()]);
    const auto layer = descriptor(node->op).layer;
    const std::string name = label(*node) + (layer != nullptr ? fmt::format("[layer {}]", layer(*node)) : "");
    text += fmt::format("%{} = {}({}) : {}\n", numbers.size(), name, operands, describe(node->shape));
    numbers.emplace(node.get(), numbers.size());
  }
  return text;
}

}  // namespace pestle::ir
