#include "ir/interpreter.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/operands.hpp"

namespace pestle::ir {

class Interpreter {
 public:
  Interpreter(const StepInputs& inputs, const ArgumentValues& arguments)
      : inputs_(inputs), arguments_(arguments) {}

  const Matrix& evaluate(const Value& node) {
    if (const auto known = results_.find(node); known != results_.end()) return known->second;
    if (const Value defined = definition(node); defined != node) return results_[node] = evaluate(defined);
    Matrix result{count(node->shape.rows), node->shape.columns, {}};
    const Operands operands(*this, node, inputs_, arguments_);
    const Meaning& meaning = descriptor(node->op).meaning;
    if (const auto* all_values = std::get_if<1>(&meaning)) {
      result.values = (*all_values)(operands);
    } else {
      result.values.reserve(result.rows * result.columns);
      for (std::int64_t row = 0; row < result.rows; ++row) {
        for (std::int64_t column = 0; column < result.columns; ++column)
          result.values.push_back(static_cast<float>(std::get<0>(meaning)(operands, {row, column})));
      }
    }
    return results_[node] = std::move(result);
  }

 private:
  std::int64_t count(const Rows& rows) const {
    if (rows == token_rows) return std::ssize(inputs_.token_ids);
    return rows == output_rows ? std::ssize(inputs_.output_indices) : rows.count;
  }

  const StepInputs& inputs_;
  const ArgumentValues& arguments_;
  std::unordered_map<Value, Matrix> results_;
};

const Matrix& Operands::evaluate(const Value& value) const { return interpreter_.evaluate(value); }

Range Operands::sequence_of(std::int64_t token) const {
  const auto next = std::find(step.positions.begin() + token + 1, step.positions.end(), 0);
  return {token - step.positions.at(token), next - step.positions.begin()};
}

std::vector<float> interpret(const Value& result, const StepInputs& inputs, const ArgumentValues& arguments) {
  return Interpreter(inputs, arguments).evaluate(result).values;
}

}  // namespace pestle::ir
