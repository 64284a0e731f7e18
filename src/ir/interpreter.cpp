#include "ir/interpreter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "base/error.hpp"
#include "base/math.hpp"
#include "ir/constant_values.hpp"
#include "ir/experts.hpp"
#include "ir/ops.hpp"
#include "ir/pooling.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

struct Matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<float> values;

  /// Broadcasts along a dimension of one, and repeats a narrow vector.
  double operator()(std::int64_t row, std::int64_t column) const {
    return values.at((rows == 1 ? 0 : row) * columns + (column < columns ? column : column % columns));
  }
};

double apply(Activation activation, double x) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::silu: return x / (1 + math::exp(-x));
    case Activation::gelu: return x * (1 + math::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::gelu_tanh: {
      const double u = std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x);
      return x * (1 + apply(Activation::tanh, u)) / 2;
    }
    case Activation::tanh: return std::abs(x) < 1e-5 ? x : 1 - 2 / (math::exp(2 * x) + 1);
    case Activation::sigmoid: return 1 / (1 + math::exp(-x));
  }
  return x;
}

/// NaN wins, and 0 is above -0.
double maximum(double a, double b) { return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b; }

double reduce(const Reduction& reduction, const Matrix& x, std::int64_t row, std::int64_t column) {
  const std::int64_t first = row % reduction.blocks() * reduction.block;
  const auto at = [&](std::int64_t i) {
    return x.values.at((row / reduction.blocks() * reduction.length + i) * reduction.inner + column);
  };
  double total = at(first);
  for (std::int64_t i = first + 1; i < std::min(first + reduction.block, reduction.length); ++i)
    total = reduction.combine == Op::add ? total + at(i) : maximum(total, at(i));
  return total;
}

double read_shifted(const Shift& shift, const Matrix& x, std::int64_t row, std::int64_t column) {
  const std::optional<std::int64_t> source_row = shift.source_row(row);
  const std::optional<std::int64_t> source_column = shift.source(shift.sizes.size() - 1, column);
  return source_row && source_column ? x(*source_row, *source_column) : shift.fill;
}

double dot(const Matrix& a, std::int64_t a_row, std::int64_t a_first, const Matrix& b, std::int64_t b_row,
           std::int64_t b_first, std::int64_t length) {
  double sum = 0;
  for (std::int64_t i = 0; i < length; ++i) sum += a(a_row, a_first + i) * b(b_row, b_first + i);
  return sum;
}

class Interpreter {
 public:
  explicit Interpreter(const StepInputs& inputs) : inputs_(inputs) {}

  const Matrix& evaluate(const Value& node) {
    if (const auto known = results_.find(node); known != results_.end()) return known->second;
    if (const Value defined = definition(node); defined != node) return results_[node] = evaluate(defined);
    if (node->op == Op::experts) return results_[node] = mix_experts(node);
    Operands operands;
    for (const Value& input : node->inputs) operands.push_back(&evaluate(input));
    Matrix result{count(node->shape.rows), node->shape.columns, {}};
    if (node->op == Op::results) {
      for (const Matrix* each : operands) std::ranges::copy(each->values, std::back_inserter(result.values));
      return results_[node] = std::move(result);
    }
    result.values = node->op == Op::attention ? attend(node->get<AttentionOptions>(), operands)
                                              : tabulate(*node, operands, result.rows);
    return results_[node] = std::move(result);
  }

 private:
  using Operands = std::vector<const Matrix*>;

  std::int64_t count(const Rows& rows) const {
    if (rows == token_rows) return std::ssize(inputs_.token_ids);
    return rows == output_rows ? std::ssize(inputs_.output_indices) : rows.count;
  }

  const std::vector<std::int32_t>& provided(Input input) const {
    if (input == Input::token_ids) return inputs_.token_ids;
    if (input == Input::token_types) return inputs_.token_types;
    if (input == Input::position_ids) return inputs_.position_ids;
    return input == Input::positions ? inputs_.positions : inputs_.output_indices;
  }

  /// The tokens of the sequence that this one is in.
  Range sequence_of(std::int64_t token) const {
    const auto next = std::find(inputs_.positions.begin() + token + 1, inputs_.positions.end(), 0);
    return {token - inputs_.positions.at(token), next - inputs_.positions.begin()};
  }

  std::vector<float> tabulate(const Node& node, const Operands& operands, std::int64_t rows) const {
    std::vector<float> values;
    values.reserve(rows * node.shape.columns);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < node.shape.columns; ++column) {
        values.push_back(static_cast<float>(element(node, operands, row, column)));
      }
    }
    return values;
  }

  double element(const Node& node, const Operands& operands, std::int64_t row, std::int64_t column) const {
    if (node.op == Op::input) return provided(node.get<Input>()).at(row);
    if (node.op == Op::constant) return value_at(node.get<Constant>(), row, column);
    const std::int64_t index = row * node.shape.columns + column;
    if (node.op == Op::argument) {
      const Argument& argument = *node.get<std::shared_ptr<const Argument>>();
      if (!argument.integers.empty()) return argument.integers.at(index);
      return inputs_.arguments.at(argument.name).at(index);
    }
    const Matrix& a = *operands.front();
    const Matrix& b = *operands.back();
    switch (node.op) {
      case Op::transpose: return a(column, row);
      case Op::stack: {
        auto part = operands.begin();
        for (; row >= (*part)->rows; ++part) row -= (*part)->rows;
        return (**part)(row, column);
      }
      case Op::slice: return a(row, node.get<Range>().begin + column);
      case Op::gather: {
        const auto wanted = static_cast<std::int64_t>(b(row, 0));
        if (const auto* part = std::get_if<Range>(&node.attributes))
          return wanted >= part->begin && wanted < part->end ? a(wanted - part->begin, column) : 0;
        return a(wanted + (wanted < 0 ? a.rows : 0), column);
      }
      case Op::reshape: return a.values.at(index);
      case Op::rearrange: return a.values.at(node.get<Layout>().source(index));
      case Op::join: {
        auto part = operands.begin();
        for (; column >= (*part)->columns; ++part) column -= (*part)->columns;
        return (**part)(row, column);
      }
      case Op::shift: return read_shifted(node.get<Shift>(), a, row, column);
      case Op::add: return a(row, column) + b(row, column);
      case Op::subtract: return a(row, column) - b(row, column);
      case Op::multiply: return a(row, column) * b(row, column);
      case Op::divide: return a(row, column) / b(row, column);
      case Op::maximum: return maximum(a(row, column), b(row, column));
      case Op::minimum: return -maximum(-a(row, column), -b(row, column));
      case Op::abs: return std::abs(a(row, column));
      case Op::sqrt: return std::sqrt(a(row, column));
      case Op::exp: return a(row, column) < -87 ? 0 : math::exp(a(row, column));
      case Op::log: return math::log(a(row, column));
      case Op::sin: return math::sin(a(row, column));
      case Op::cos: return math::cos(a(row, column));
      case Op::activate: return apply(node.get<Activation>(), a(row, column));
      case Op::quantize:
      case Op::to_float: return a(row, column);
      case Op::row_sum: return dot(a, row, 0, Matrix{1, 1, {1}}, 0, 0, a.columns);
      case Op::row_max: return reduce({Op::maximum, a.columns, 1, a.columns}, a, row, 0);
      case Op::reduce: return reduce(node.get<Reduction>(), a, row, column);
      case Op::head_sum: {
        const std::int64_t size = node.get<HeadOptions>().head_size;
        return dot(a, row, column - column % size, Matrix{1, 1, {1}}, 0, 0, size);
      }
      case Op::linear: return dot(a, row, 0, b, column, 0, a.columns);
      case Op::matmul: {
        const std::int64_t first = row / (a.rows / node.get<Batches>().count) * a.columns;
        double sum = 0;
        for (std::int64_t i = 0; i < a.columns; ++i) sum += a(row, i) * b(first + i, column);
        return sum;
      }
      case Op::rope: {
        const std::int64_t half = b.columns;
        const std::int64_t i = column % node.get<HeadOptions>().head_size;
        if (i >= 2 * half) return a(row, column);
        const double partner = i < half ? -a(row, column + half) : a(row, column - half);
        return a(row, column) * (*operands[1])(row, i % half) + partner * b(row, i % half);
      }
      case Op::pool: {
        const auto start = static_cast<std::int64_t>(b(row, 0));
        const Range tokens = sequence_of(start);
        return pool_column(
            node.get<std::vector<Pooling>>()[column / a.columns], {start - tokens.begin, tokens.size()},
            [&](std::int64_t position) { return a(tokens.begin + position, column % a.columns); });
      }
      default: fail("{} has no elementwise meaning", name_of(node.op));
    }
  }

  std::vector<float> attend(const AttentionOptions& options, const Operands& operands) const {
    const Matrix& queries = *operands[0];
    const Matrix& keys = *operands[1];
    const Matrix& values = *operands[2];
    const std::int64_t size = options.head_size;
    std::vector<float> result;
    for (std::int64_t token = 0; token < queries.rows; ++token) {
      const std::int64_t earlier = inputs_.positions.at(token);
      const std::int64_t start =
          token - (options.window == 0 ? earlier : std::min(earlier, options.window - 1));
      std::int64_t last = options.causal ? token : sequence_of(token).end - 1;
      if (options.window != 0) last = std::min(last, token + options.window - 1);
      for (std::int64_t head = 0; head < queries.columns / size; ++head) {
        const std::int64_t shared = head / (queries.columns / keys.columns) * size;
        std::vector<double> weights;
        for (std::int64_t other = start; other <= last; ++other) {
          weights.push_back(options.scale * dot(queries, token, head * size, keys, other, shared, size));
        }
        const double largest = *std::ranges::max_element(weights);
        double total = 0;
        for (double& weight : weights) total += weight = math::exp(weight - largest);
        for (std::int64_t i = 0; i < size; ++i) {
          double sum = 0;
          for (std::int64_t other = start; other <= last; ++other)
            sum += weights[other - start] * values(other, shared + i);
          result.push_back(static_cast<float>(sum / total));
        }
      }
    }
    return result;
  }

  Matrix mix_experts(const Value& node) {
    const auto& options = node->get<ExpertOptions>();
    const Matrix& scores = evaluate(node->inputs[1]);
    std::vector<const Matrix*> outputs(options.experts);
    std::vector<Route> routes(options.chosen);
    Matrix result{scores.rows, node->shape.columns, {}};
    for (std::int64_t row = 0; row < result.rows; ++row) {
      route(std::span(scores.values).subspan(row * scores.columns, scores.columns), options.normalize,
            routes);
      for (const auto& [expert, weight] : routes) {
        if (outputs[expert] == nullptr) outputs[expert] = &evaluate(expert_result(node, expert));
      }
      for (std::int64_t column = 0; column < result.columns; ++column) {
        double sum = 0;
        for (const auto& [expert, weight] : routes) sum += weight * (*outputs[expert])(row, column);
        result.values.push_back(static_cast<float>(sum));
      }
    }
    return result;
  }

  const StepInputs& inputs_;
  std::unordered_map<Value, Matrix> results_;
};

}  // namespace

std::vector<float> interpret(const Value& result, const StepInputs& inputs) {
  return Interpreter(inputs).evaluate(result).values;
}

}  // namespace pestle::ir
