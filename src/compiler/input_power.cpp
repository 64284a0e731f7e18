#include "compiler/input_power.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "ir/constant_values.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/exchange.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/route.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;
using Power = std::vector<double>;

/// Rows whose sums run side by side, which hides the latency of each.
constexpr std::int64_t rows_at_once = 8;
/// Enough to know what a mixture writes, without reading all of it.
constexpr std::int64_t sampled_experts = 8;

/// Appends each row's squares, weighted by `input` and added up.
void append_row_powers(const MatrixView& matrix, const Power& input, ThreadPool& pool, Power& out) {
  const std::size_t start = out.size();
  out.resize(start + matrix.rows);
  pool.run(ceil_div(matrix.rows, rows_at_once), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t first = task * rows_at_once;
    const std::int64_t count = std::min(rows_at_once, matrix.rows - first);
    double sums[rows_at_once] = {};
    with_float_type(matrix.type, [&]<class Weight>(Weight) {
      for (std::int64_t column = 0; column < matrix.columns; ++column) {
        const std::byte* weights = matrix.address(first, column);
        for (std::int64_t i = 0; i < count; ++i) {
          const double weight =
              to_float(load_unaligned<Weight>(weights + i * matrix.row_stride * sizeof(Weight)));
          sums[i] += weight * weight * input[column];
        }
      }
    });
    std::copy_n(sums, count, &out[start + first]);
  });
}

Power tabulate(std::size_t columns, const auto& power_at) {
  Power power(columns);
  for (std::size_t column = 0; column < columns; ++column) power[column] = power_at(column);
  return power;
}

Power combine(const Power& a, const Power& b, const auto& operation) {
  return tabulate(std::max(a.size(), b.size()),
                  [&](std::size_t i) { return operation(a[i % a.size()], b[i % b.size()]); });
}

/// One computed factor for each row, as a norm has.
bool is_row_factor(const Value& node) { return node->shape.columns == 1 && node->op != Op::constant; }

/// One over a typical expert's weight. Given weights are taken to be sigmoids, and so about a half.
double sharers_of(const Value& routes) {
  if (routes->op == Op::gather) return sharers_of(routes->inputs[0]);
  const auto& routing = routes->get<ir::Routing>();
  const std::int64_t unnormalized = routes->inputs.size() > 1 ? 2 : routes->inputs[0]->shape.columns;
  return static_cast<double>(routing.normalize ? routing.chosen : unnormalized) / routing.scale;
}

/// The part of a norm's result that is spread evenly, so that no column is taken for silent.
constexpr double even_share = 0.3;

/// What the layers write to a column is not independent but tends to add up, so a norm's loud columns are
/// louder than estimated.
Power normalize(const Power& power) {
  const double total = std::inner_product(power.begin(), power.end(), power.begin(), 0.0);
  if (!(total > 0) || std::isinf(total))
    return tabulate(power.size(), [](std::size_t /*column*/) { return 1; });
  const double scale = (1 - even_share) * static_cast<double>(power.size()) / total;
  return tabulate(power.size(), [&](std::size_t i) { return even_share + scale * power[i] * power[i]; });
}

/// The size of the heads whose sums `divisor` is computed from, or 0.
std::size_t normed_head_size(const Value& divisor) {
  if (divisor->op == Op::head_sum) return descriptor(Op::head_sum).head_size(*divisor);
  const bool passes_on = divisor->op == Op::sqrt || divisor->op == Op::add || divisor->op == Op::multiply;
  return passes_on ? normed_head_size(divisor->inputs[0]) : 0;
}

Power normalize_heads(Power power, std::size_t size) {
  for (std::size_t first = 0; first < power.size(); first += size) {
    const std::span head(&power[first], size);
    const double mean = std::accumulate(head.begin(), head.end(), 0.0) / static_cast<double>(size);
    for (double& column : head) column = std::isnormal(mean) ? std::lerp(column / mean, 1, even_share) : 1;
  }
  return power;
}

/// Each column's squares, added up.
Power column_powers(const ir::Constant& constant) {
  return tabulate(constant.view.columns, [&](std::int64_t column) {
    double sum = 0;
    for (std::int64_t row = 0; row < constant.view.rows; ++row)
      sum += value_at(constant, row, column) * value_at(constant, row, column);
    return sum;
  });
}

}  // namespace

const Power& PowerEstimator::estimate(const Value& value, ThreadPool& pool, OnRead on_read) {
  if (const auto known = known_.find(value); known != known_.end()) return known->second;
  // Taking the products in order keeps the recursion within one layer.
  for (const Value& node : topological_order(value)) {
    if (descriptor(node->op).weights.size() > 0) look_up(node, pool, on_read);
  }
  return look_up(value, pool, on_read);
}

Power PowerEstimator::estimate_hidden(const Value& mixture, std::int64_t expert, ThreadPool& pool,
                                      OnRead on_read) {
  return inside(mixture, expert_hidden(mixture, expert), pool, on_read);
}

Power PowerEstimator::inside(const Value& mixture, const Value& value, ThreadPool& pool, OnRead on_read) {
  PowerEstimator passing;
  passing.known_[mixture->inputs[0]] = estimate(mixture->inputs[0], pool, on_read);
  return passing.look_up(value, pool, on_read);
}

/// The average expert's, times the sum of the squared weights if those were equal.
Power PowerEstimator::derive_mixture(const Value& node, ThreadPool& pool, OnRead on_read) {
  const std::int64_t count = expert_count(*node);
  const std::int64_t samples = std::min(count, sampled_experts);
  Power sum{0};
  for (std::int64_t i = 0; i < samples; ++i) {
    const Value result = expert_result(node, even_part(count, samples, i).begin);
    sum = combine(sum, inside(node, result, pool, on_read), std::plus{});
  }
  const double sharers = sharers_of(node->inputs[1]);
  const double scale =
      static_cast<double>(chosen_count(*node)) / (sharers * sharers * static_cast<double>(samples));
  return combine(sum, {scale}, std::multiplies{});
}

const Power& PowerEstimator::look_up(const Value& value, ThreadPool& pool, OnRead on_read) {
  if (const auto known = known_.find(value); known != known_.end()) return known->second;
  const Value defined = definition(value);
  Power power = defined == value ? derive(value, pool, on_read) : look_up(defined, pool, on_read);
  return known_[value] = std::move(power);
}

Power PowerEstimator::derive(const Value& node, ThreadPool& pool, OnRead on_read) {
  const auto input = [&](int index) -> const Power& { return look_up(node->inputs[index], pool, on_read); };
  const std::size_t columns = node->shape.columns;
  const Op op = node->op;
  if (const ir::Descriptor& operation = descriptor(op); operation.as_loud_as) {
    // Several heads of the result may come from one of the input.
    const Power& source = input(*operation.as_loud_as);
    const std::size_t size = operation.head_size != nullptr ? operation.head_size(*node) : 1;
    const std::size_t group = columns / source.size();
    return tabulate(columns, [&](std::size_t i) { return source[i / size / group * size + i % size]; });
  }
  if (op == Op::constant) {
    return tabulate(columns, [&constant = node->get<ir::Constant>()](std::int64_t column) {
      return value_at(constant, 0, column) * value_at(constant, 0, column);
    });
  }
  if (op == Op::add || op == Op::subtract)
    return is_row_factor(node->inputs[1]) ? input(0) : combine(input(0), input(1), std::plus{});
  if ((op == Op::multiply || op == Op::divide) && is_row_factor(node->inputs[1])) return normalize(input(0));
  if (op == Op::multiply) return combine(input(0), input(1), std::multiplies{});
  if (const std::size_t size = op == Op::divide ? normed_head_size(node->inputs[1]) : 0; size > 0)
    return normalize_heads(input(0), size);
  if (op == Op::causal_convolution) {
    const Power mixed =
        combine(input(0), column_powers(node->inputs[1]->get<ir::Constant>()), std::multiplies{});
    return node->inputs.size() > 2 ? combine(mixed, input(2), std::plus{}) : mixed;
  }
  // Those are pictures' rows, and the estimate is for text.
  if (op == Op::gather && node->inputs[0]->op == Op::features) return Power(columns);
  if (op == Op::gather && node->inputs[0]->shape.rows == ir::token_rows) return input(0);
  if (op == Op::slice) {
    const auto first = input(0).begin() + node->get<Range>().begin;
    return {first, first + node->shape.columns};
  }
  if (op == Op::linear) {
    Power power;
    for (const ir::Constant& part : parts_of(node->inputs[1])) {
      append_row_powers(ir::LoadedMatrix(part, type_of(part), pool).view(), input(0), pool, power);
      on_read(part);
    }
    return power;
  }
  if (op == Op::join) {
    Power power;
    for (int part = 0; part < std::ssize(node->inputs); ++part)
      std::ranges::copy(input(part), std::back_inserter(power));
    return power;
  }
  if (op == Op::exchange) {
    // The other ranks' parts of a sum are taken to be like this one's.
    const auto& exchange = node->get<ir::Exchange>();
    if (exchange.origin) return estimate(exchange.origin, pool, on_read);
    return combine(input(0), {static_cast<double>(exchange.peer)}, std::multiplies{});
  }
  if (op == Op::experts) return derive_mixture(node, pool, on_read);
  return tabulate(columns, [](std::size_t /*column*/) { return 1; });
}

}  // namespace pestle::compiler
