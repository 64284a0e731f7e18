// A product is split along its inputs if a rank can compute just its own share of those, and the ranks'
// results are then summed (Shoeybi et al., 2019). That is the product after attention, the one after a
// feed-forward network's activation, and whatever else has that form; no family needs to say so.
#include <numeric>
#include <optional>
#include <ranges>
#include <unordered_map>

#include "base/error.hpp"
#include "compiler/sharding.hpp"
#include "ir/constant_values.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/exchange.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::compiler {
namespace {

using ir::Exchange;
using ir::Op;
using ir::Value;

Range scaled(Range range, std::int64_t unit) { return {range.begin * unit, range.end * unit}; }
Range shifted(Range range, std::int64_t by) { return {range.begin + by, range.end + by}; }
Range all_rows(const Value& matrix) { return {0, matrix->shape.rows.count}; }
Range all_columns(const Value& x) { return {0, x->shape.columns}; }
Value rows_of(const Value& matrix, Range rows) { return submatrix(matrix, rows, all_columns(matrix)); }
Value columns_of(const Value& matrix, Range columns) { return submatrix(matrix, all_rows(matrix), columns); }

bool is_plain_product(const Value& node) {
  if (node->op != Op::linear) return false;
  const ir::Linear parts = ir::Linear::of(node);
  return is_stored(parts.weight) && (!parts.bias || parts.bias->op == Op::constant) && !parts.residual;
}

/// Where a value's columns may be cut.
struct Grain {
  std::int64_t head_size = 1;
  Value attention;  ///< If they come from one, whose heads share keys and values.

  bool operator==(const Grain&) const = default;
};

std::optional<Grain> merge(const std::optional<Grain>& a, const std::optional<Grain>& b) {
  if (!a || !b || (a->attention && b->attention && a->attention != b->attention)) return std::nullopt;
  Grain both{std::lcm(a->head_size, b->head_size), a->attention ? a->attention : b->attention};
  if (both.attention && both.head_size != both.attention->get<ir::AttentionOptions>().head_size)
    return std::nullopt;
  return both;
}

class TensorSplit {
 public:
  TensorSplit(int rank, int ranks) : rank_(rank), ranks_(ranks) {}

  Value split(const Value& result) {
    for (const Value& node : topological_order(result)) {
      grains_.emplace(node, grain_of(node));
      wholes_.emplace(node, whole(node));
    }
    if (grains_.at(result) != Grain{} || result->shape.columns < ranks_)
      fail("the model's result cannot be split over {} ranks; try --parallel pipeline", ranks_);
    const Value own = part(result, share(result->shape.columns, rank_));
    if (rank_ != 0) return make(Op::exchange, {own}, Exchange{Exchange::Kind::send, 0});
    std::vector<Value> parts{own};
    for (int peer = 1; peer < ranks_; ++peer) {
      const Value theirs = slice(result, share(result->shape.columns, peer));
      parts.push_back(make(Op::exchange, {own}, Exchange{Exchange::Kind::receive, peer, theirs}));
    }
    return ir::join(std::move(parts));
  }

 private:
  /// Nothing, if some columns cannot be computed without the others.
  std::optional<Grain> grain_of(const Value& node) const {
    const auto of_input = [&](int index) { return grains_.at(node->inputs[index]); };
    if (node->op == Op::constant) return node->shape.rows.count == 1 ? std::optional(Grain{}) : std::nullopt;
    if (is_plain_product(node)) return Grain{};
    if (node->op == Op::slice) return of_input(0) == Grain{} ? of_input(0) : std::nullopt;
    if (node->op == Op::gather) return node->inputs[0]->op == Op::constant ? std::nullopt : of_input(0);
    if (const auto head_size = descriptor(node->op).head_size) {
      if (node->op != Op::attention) return merge(of_input(0), Grain{head_size(*node)});
      return merge(merge(merge(Grain{head_size(*node), node}, of_input(0)), of_input(1)), of_input(2));
    }
    if (!is_elementwise(node->op) || node->shape.columns == 1) return std::nullopt;
    std::optional grain = Grain{};
    for (const Value& input : node->inputs) {
      // A narrower operand repeats along the row.
      grain = merge(grain, input->shape.columns == node->shape.columns ? grains_.at(input)
                                                                       : Grain{input->shape.columns});
    }
    return grain;
  }

  /// Whole quantized groups, or else whole panels, unless that would leave the ranks far from even.
  Range share(std::int64_t width, int rank) const {
    for (const std::int64_t unit : {64, 16}) {
      const std::int64_t units = ceil_div(width, unit);
      if (units < 8 * ranks_ && width % (unit * ranks_) != 0) continue;
      const Range own = scaled(even_part(units, ranks_, rank), unit);
      return {own.begin, std::min(own.end, width)};
    }
    return even_part(width, ranks_, rank);
  }

  /// An even share of the query heads, if that gives no rank more KV heads than one must have anyway. Else
  /// those of whole KV heads; or, where there are more ranks than those, some of one's.
  Range share_of_heads(const Value& attention) const {
    const auto& options = attention->get<ir::AttentionOptions>();
    const std::int64_t kv_heads = attention->inputs[1]->shape.columns / options.head_size;
    const std::int64_t group = attention->shape.columns / attention->inputs[1]->shape.columns;
    // Ranks take turns with the larger shares, which evens out their memory.
    const std::int64_t place = (rank_ + options.layer) % ranks_;
    const auto is_compact = [&](int rank) {
      const Range heads = even_part(kv_heads * group, ranks_, rank);
      return ceil_div(heads.end, group) - heads.begin / group <= ceil_div(kv_heads, ranks_);
    };
    if (std::ranges::all_of(std::views::iota(0, ranks_), is_compact))
      return even_part(kv_heads * group, ranks_, place);
    if (kv_heads >= ranks_) return scaled(even_part(kv_heads, ranks_, place), group);
    std::int64_t kv_head = 0;
    while (even_part(ranks_, kv_heads, kv_head).end <= place) ++kv_head;
    const Range sharers = even_part(ranks_, kv_heads, kv_head);
    return shifted(even_part(group, sharers.size(), place - sharers.begin), kv_head * group);
  }

  Range share_of(const Value& x, const Grain& grain) const {
    if (grain.head_size == 1 && !grain.attention) return share(x->shape.columns, rank_);
    return scaled(grain.attention ? share_of_heads(grain.attention)
                                  : even_part(x->shape.columns / grain.head_size, ranks_, rank_),
                  grain.head_size);
  }

  std::vector<Value> whole_inputs(const Value& node) const {
    std::vector<Value> inputs = node->inputs;
    for (Value& input : inputs) input = wholes_.at(input);
    return inputs;
  }

  /// Only those columns of a value that has a grain.
  Value part(const Value& node, Range columns) {
    if (node->op == Op::constant) return columns_of(node, columns);
    if (node->op == Op::slice) return part(node->inputs[0], shifted(columns, node->get<Range>().begin));
    if (node->op == Op::linear) return part_of_product(node, columns);
    if (node->op == Op::attention) return part_of_attention(node, columns);
    std::vector<Value> inputs = whole_inputs(node);
    for (std::size_t i = 0; i < (is_elementwise(node->op) ? inputs.size() : 1); ++i) {
      if (inputs[i]->shape.columns == node->shape.columns) inputs[i] = part(node->inputs[i], columns);
    }
    const ir::Descriptor& operation = descriptor(node->op);
    for (Range at = operation.per_head; at.size() > 0; ++at.begin) {
      const std::int64_t size = operation.head_size(*node);
      inputs[at.begin] = slice(inputs[at.begin], {columns.begin / size, columns.end / size});
    }
    return make(node->op, std::move(inputs), node->attributes);
  }

  /// In one operation every KV head has as many query heads, so one that is shared with another rank gets an
  /// operation and a cache of its own.
  Value part_of_attention(const Value& node, Range columns) {
    auto options = node->get<ir::AttentionOptions>();
    const std::int64_t group = node->shape.columns / node->inputs[1]->shape.columns * options.head_size;
    std::vector<Value> pieces;
    for (Range piece{0, columns.begin}; piece.end < columns.end;) {
      piece.begin = piece.end;
      const bool is_whole = piece.begin % group == 0 && piece.begin + group <= columns.end;
      piece.end =
          is_whole ? columns.end / group * group : std::min(columns.end, round_up(piece.begin + 1, group));
      const Range shared = scaled({piece.begin / group, ceil_div(piece.end, group)}, options.head_size);
      options.layer = caches_++;
      pieces.push_back(attention(part(node->inputs[0], piece), part(node->inputs[1], shared),
                                 part(node->inputs[2], shared), options));
    }
    return pieces.size() == 1 ? pieces[0] : ir::join(std::move(pieces));
  }

  Value part_of_product(const Value& node, Range outputs) const {
    ir::Linear product = ir::Linear::of(node);
    product.x = wholes_.at(product.x);
    if (product.gated) {
      const Range values = shifted(outputs, node->shape.columns);
      product.weight = ir::stack({rows_of(product.weight, outputs), rows_of(product.weight, values)});
      if (product.bias)
        product.bias = ir::join({columns_of(product.bias, outputs), columns_of(product.bias, values)});
    } else {
      product.weight = rows_of(product.weight, outputs);
      if (product.bias) product.bias = columns_of(product.bias, outputs);
    }
    return product.node();
  }

  /// The node as every rank has it.
  Value whole(const Value& node) {
    const std::vector<Value>& in = node->inputs;
    if (node->op == Op::experts) return sum(node, part_of_mixture(node));
    if (is_token_embedding(node)) {
      const Range rows = share(in[0]->shape.rows.count, rank_);
      return sum(node, rows.size() == 0 ? nullptr : gather_part(rows_of(in[0], rows), in[1], rows));
    }
    if (is_plain_product(node)) {
      const ir::Linear product = ir::Linear::of(node);
      if (const std::optional<Grain> grain = grains_.at(product.x); grain && !product.gated) {
        const Range own = share_of(product.x, *grain);
        const Value total = sum(
            node, own.size() == 0 ? nullptr : linear(part(product.x, own), columns_of(product.weight, own)));
        return activate(product.activation, product.bias ? total + product.bias : total);
      }
    }
    return with_inputs(node, whole_inputs(node));
  }

  /// A share of every expert's width, so that the ranks are evenly loaded whichever experts are chosen.
  Value part_of_mixture(const Value& node) const {
    const Range own = share(node->inputs[3]->shape.columns, rank_);
    if (own.size() == 0) return nullptr;
    std::vector<ir::Expert> networks;
    for (std::int64_t index = 0; index < expert_count(*node); ++index) {
      const auto [gate, up, down] = expert_of(node, index);
      networks.push_back({rows_of(gate, own), rows_of(up, own), columns_of(down, own)});
    }
    return experts(wholes_.at(node->inputs[0]), wholes_.at(node->inputs[1]), networks,
                   node->get<Activation>());
  }

  /// Of all ranks' parts of `node`. `own` is null on a rank that has none.
  Value sum(const Value& node, const Value& own) {
    std::vector inputs{own};
    if (!own) {
      const Value rows =
          input(node->shape.rows == ir::token_rows ? ir::Input::positions : ir::Input::output_indices);
      inputs[0] = to_float(rows) * ir::constant(std::vector<float>(node->shape.columns));
    }
    if (last_sum_) inputs.push_back(last_sum_);
    return last_sum_ = make(Op::exchange, std::move(inputs), Exchange{Exchange::Kind::sum, ranks_});
  }

  int rank_;
  int ranks_;
  std::unordered_map<Value, std::optional<Grain>> grains_;
  std::unordered_map<Value, Value> wholes_;
  Value last_sum_;
  int caches_ = 0;
};

}  // namespace

Value split_tensors(const Value& result, int rank, int ranks) {
  return TensorSplit(rank, ranks).split(result);
}

const Value& own_part(const Value& result) { return result->inputs[0]; }

}  // namespace pestle::compiler
