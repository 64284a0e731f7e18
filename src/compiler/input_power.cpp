#include "compiler/input_power.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "ir/ops.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;
using Power = std::vector<double>;

/// Rows whose sums run side by side, which hides the latency of each.
constexpr std::int64_t rows_at_once = 8;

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

/// One computed factor for each row, as a norm has. An estimate starts afresh there.
bool is_row_factor(const Value& node) { return node->shape.columns == 1 && node->op != Op::constant; }

class Estimator {
 public:
  explicit Estimator(ThreadPool& pool) : pool_(pool) {}

  const Power& of(const Value& node) {
    if (const auto known = known_.find(node); known != known_.end()) return known->second;
    const Value defined = definition(node);
    Power power = defined == node ? derive(node) : of(defined);
    return known_[node] = std::move(power);
  }

 private:
  static Power tabulate(const Value& node, const auto& power_at) {
    Power power(node->shape.columns);
    for (std::int64_t column = 0; column < node->shape.columns; ++column) power[column] = power_at(column);
    return power;
  }

  Power combine(const Value& node, const auto& operation) {
    const Power& a = of(node->inputs[0]);
    const Power& b = of(node->inputs[1]);
    return tabulate(node, [&](std::size_t i) { return operation(a[i % a.size()], b[i % b.size()]); });
  }

  Power derive(const Value& node) {
    switch (node->op) {
      case Op::constant:
        return tabulate(node, [&view = node->get<ir::Constant>().view](std::int64_t column) {
          return double{view.at(0, column)} * view.at(0, column);
        });
      case Op::add:
      case Op::subtract: return combine(node, std::plus{});
      case Op::multiply:
        if (std::ranges::any_of(node->inputs, is_row_factor)) break;
        return combine(node, std::multiplies{});
      case Op::activate: return of(node->inputs[0]);
      case Op::gather:
        if (node->inputs[0]->shape.rows == ir::token_rows) return of(node->inputs[0]);
        break;
      case Op::slice:
        return tabulate(node, [&whole = of(node->inputs[0]), first = node->get<Range>().begin](
                                  std::int64_t i) { return whole[first + i]; });
      case Op::linear: {
        Power power;
        for (const ir::Constant& part : parts_of(node->inputs[1]))
          append_row_powers(part.view, of(node->inputs[0]), pool_, power);
        return power;
      }
      case Op::attention: {
        const Power& values = of(node->inputs[2]);
        const std::int64_t size = node->get<ir::AttentionOptions>().head_size;
        const std::int64_t group = node->shape.columns / std::ssize(values);
        return tabulate(node, [&](std::int64_t i) { return values[i / size / group * size + i % size]; });
      }
      default: break;
    }
    return tabulate(node, [](std::int64_t /*column*/) { return 1; });
  }

  ThreadPool& pool_;
  std::unordered_map<Value, Power> known_;
};

}  // namespace

std::vector<double> estimate_power(const Value& value, ThreadPool& pool) { return Estimator(pool).of(value); }

}  // namespace pestle::compiler
