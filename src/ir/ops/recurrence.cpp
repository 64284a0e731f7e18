#include "ir/ops/recurrence.hpp"

#include <fmt/core.h>

#include "ir/operands.hpp"

namespace pestle::ir {
namespace {

std::int64_t heads_of(const Node& node) { return node.inputs[3]->shape.columns; }
std::int64_t value_size_of(const Node& node) { return node.inputs[2]->shape.columns / heads_of(node); }

Shape recurrence_shape(const Node& node) {
  const std::int64_t key_size = node.get<RecurrenceOptions>().key_size;
  const Shape& keys = node.inputs[1]->shape;
  const Shape& values = node.inputs[2]->shape;
  for (const Value& input : node.inputs)
    require(input->shape.rows == token_rows, node, "every token needs a row");
  require(node.inputs[4]->shape.columns == heads_of(node) && values.columns % heads_of(node) == 0, node,
          "every head needs a value, a decay and a rate");
  require(key_size > 0 && keys == node.inputs[0]->shape && keys.columns % key_size == 0 &&
              heads_of(node) * key_size % keys.columns == 0,
          node, "the heads must divide evenly among the queries and keys");
  require(key_size <= max_state_size && value_size_of(node) <= max_state_size, node,
          fmt::format("a head's keys and values can have {} columns at most", max_state_size));
  return values;
}

/// A state's columns do not affect each other.
std::vector<float> recur(const Operands& in) {
  const auto& [layer, key_size, corrects] = in.node->get<RecurrenceOptions>();
  const Matrix& queries = in[0];
  const Matrix& keys = in[1];
  const Matrix& values = in[2];
  std::vector<float> result(values.values.size());
  std::vector<double> state;
  for (std::int64_t column = 0; column < values.columns; ++column) {
    const std::int64_t head = column / value_size_of(*in.node);
    const std::int64_t first = head * keys.columns / heads_of(*in.node) / key_size * key_size;
    for (std::int64_t token = 0; token < values.rows; ++token) {
      const auto read = [&](const Matrix& by) {
        return sum_of(std::ssize(state), [&](std::int64_t i) { return state[i] * by(token, first + i); });
      };
      if (in.sequence_of(token).begin == token) state.assign(key_size, 0);
      for (double& cell : state) cell *= in[3](token, head);
      const double change = in[4](token, head) * (values(token, column) - (corrects ? read(keys) : 0));
      for (std::int64_t i = 0; i < key_size; ++i) state[i] += keys(token, first + i) * change;
      result[in.index({token, column})] = static_cast<float>(read(queries));
    }
  }
  return result;
}

/// A block is a head. Of a token it needs the key, the value, the decay and the rate.
StateShape recurrence_state(const Node& node) {
  const std::int64_t key_size = node.get<RecurrenceOptions>().key_size;
  return {heads_of(node), key_size * round_up(value_size_of(node), state_panel),
          key_size + value_size_of(node) + 2};
}

std::string recurrence_label(const Node& node) {
  return node.get<RecurrenceOptions>().corrects ? "recurrence[delta rule]" : "recurrence";
}

}  // namespace

Value recurrence(const RecurrenceInputs& inputs, const RecurrenceOptions& options) {
  return make(Op::recurrence, {inputs.queries, inputs.keys, inputs.values, inputs.decays, inputs.rates},
              options);
}

template <>
Descriptor describe<Op::recurrence>() {
  return {"recurrence",
          Extent::sequence,
          recurrence_shape,
          recur,
          {.label = recurrence_label,
           .layer = [](const Node& node) { return node.get<RecurrenceOptions>().layer; },
           .state = recurrence_state,
           .as_loud_as = 2}};
}

}  // namespace pestle::ir
