#include "ir/node.hpp"

#include <cstring>
#include <unordered_set>
#include <utility>

namespace pestle::ir {

bool Constant::operator==(const Constant& other) const {
  if (view == other.view) return true;
  MatrixView moved = other.view;
  moved.data = view.data;
  // Bits and not values are compared: 0 and -0 are different constants.
  return values && other.values && view == moved && values->size() == other.values->size() &&
         std::memcmp(values->data(), other.values->data(), values->size() * sizeof(float)) == 0;
}

std::vector<Value> topological_order(const Value& result) {
  std::vector<Value> order;
  std::unordered_set<const Node*> seen{result.get()};
  std::vector<std::pair<Value, std::size_t>> path{{result, 0}};
  while (!path.empty()) {
    auto& [node, next_input] = path.back();
    if (next_input == node->inputs.size()) {
      order.push_back(std::move(node));
      path.pop_back();
    } else if (const Value& input = node->inputs[next_input++]; seen.insert(input.get()).second) {
      path.emplace_back(input, 0);
    }
  }
  return order;
}

}  // namespace pestle::ir
