#include "ir/node.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/coded_matrix.hpp"
#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "blas/plain_weights.hpp"
#include "ir/descriptor.hpp"

namespace pestle::ir {
namespace {

bool is_finite(const MatrixView& view) {
  const MatrixView stored = view.column_stride <= view.row_stride ? view : view.transposed();
  return with_float_type(view.type, [&]<class Weight>(Weight) {
    int bad = 0;
    for (std::int64_t row = 0; row < stored.rows && bad == 0; ++row) {
      const std::byte* bytes = stored.address(row, 0);
      for (std::int64_t column = 0; column < stored.columns; ++column) {
        const std::byte* value = bytes + column * stored.column_stride * sizeof(Weight);
        bad |= std::isfinite(pestle::to_float(load_unaligned<Weight>(value))) ? 0 : 1;
      }
    }
    return bad == 0;
  });
}

bool is_finite(const CodedMatrix& matrix) {
  const auto row = [](DType type, const std::byte* data, std::int64_t count) {
    return MatrixView{type, data, 1, count, count};
  };
  if (matrix.blocks) {
    std::vector<float> values(matrix.columns.size());
    for (std::int64_t index = 0; index < matrix.rows; ++index) {
      blas::decode_blocks(matrix, index, values.data());
      if (!is_finite(row(DType::f32, std::as_bytes(std::span(values)).data(), std::ssize(values))))
        return false;
    }
    return true;
  }
  return is_finite(row(DType::bf16, matrix.scales, matrix.rows * matrix.groups())) &&
         is_finite(row(DType::f32, matrix.multipliers, matrix.stored_columns)) &&
         is_finite(row(DType::f32, matrix.means, matrix.stored_columns));
}

}  // namespace

bool Constant::operator==(const Constant& other) const {
  if (update != other.update && !(update && other.update && *update == *other.update)) return false;
  if (coded || other.coded) return coded && other.coded && *coded == *other.coded;
  if (view == other.view) return true;
  MatrixView moved = other.view;
  moved.data = view.data;
  // Bits and not values are compared: 0 and -0 are different constants.
  return values && other.values && view == moved && values->size() == other.values->size() &&
         std::memcmp(values->data(), other.values->data(), values->size() * sizeof(float)) == 0;
}

void Constant::require_finite() const {
  const auto refuse = [&](const MappedFile* source, std::string_view what) {
    fail("{}{}tensor \"{}\" has a value that is NaN or infinite, so it cannot be quantized",
         source != nullptr ? source->path().string() + ": " : "", what, name);
  };
  if (!(coded ? is_finite(*coded) : is_finite(view))) refuse(file.get(), "");
  if (update && !(is_finite(update->left) && is_finite(update->right)))
    refuse(update->file.get(), "the update of ");
}

Value make(Op op, std::vector<Value> inputs, Attributes attributes) {
  const Descriptor& operation = descriptor(op);
  auto node = std::make_shared<Node>(Node{op, std::move(inputs), std::move(attributes), {}, DType::f32});
  node->shape = operation.shape(*node);
  for (const Value& input : node->inputs) {
    require(operation.takes_integers || input->type != DType::i32, *node, "integers need to_float first");
    node->depth = std::max(node->depth, input->depth + 1);
  }
  if (operation.type != nullptr) node->type = operation.type(*node);
  return node;
}

Value definition(const Value& node) {
  const auto define = descriptor(node->op).definition;
  return define != nullptr ? define(node) : node;
}

std::vector<Value> topological_order(const Value& result) {
  std::vector<Value> order;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<const Node*> seen(&memory);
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

Value with_inputs(const Value& node, std::vector<Value> inputs) {
  return inputs == node->inputs ? node : make(node->op, std::move(inputs), node->attributes);
}

Value rebuild(const Value& result, FunctionRef<Value(const Value&, std::vector<Value>)> replace) {
  std::unordered_map<const Node*, Value> replacements;
  for (const Value& node : topological_order(result)) {
    std::vector<Value> inputs;
    inputs.reserve(node->inputs.size());
    for (const Value& input : node->inputs) inputs.push_back(replacements.at(input.get()));
    replacements.emplace(node.get(), replace(node, std::move(inputs)));
  }
  return replacements.at(result.get());
}

}  // namespace pestle::ir
