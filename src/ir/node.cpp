#include "ir/node.hpp"

#include <cmath>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"

namespace pestle::ir {

bool Constant::operator==(const Constant& other) const {
  if (view == other.view) return true;
  MatrixView moved = other.view;
  moved.data = view.data;
  // Bits and not values are compared: 0 and -0 are different constants.
  return values && other.values && view == moved && values->size() == other.values->size() &&
         std::memcmp(values->data(), other.values->data(), values->size() * sizeof(float)) == 0;
}

void Constant::require_finite() const {
  const MatrixView stored = view.column_stride == 1 ? view : view.transposed();
  with_float_type(view.type, [&]<class Weight>(Weight) {
    for (std::int64_t row = 0; row < stored.rows; ++row) {
      const std::byte* bytes = stored.address(row, 0);
      int bad = 0;
      for (std::int64_t column = 0; column < stored.columns; ++column)
        bad |= std::isfinite(to_float(load_unaligned<Weight>(bytes + column * sizeof(Weight)))) ? 0 : 1;
      if (bad == 0) continue;
      fail("{}tensor \"{}\" has a value that is NaN or infinite, so it cannot be quantized",
           file ? file->path().string() + ": " : "", name);
    }
  });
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
