// A product is split along its inputs if a rank can compute just its own share of those, and the ranks'
// results are then summed (Shoeybi et al., 2019). That is the product after attention, the one after a
// feed-forward network's activation, and whatever else has that form; no family needs to say so.
#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "base/error.hpp"
#include "compiler/sharding.hpp"
#include "compiler/shares.hpp"
#include "ir/constant_values.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/causal_convolution.hpp"
#include "ir/ops/exchange.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/head_linear.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/recurrence.hpp"

namespace pestle::compiler {
namespace {

using ir::Exchange;
using ir::Op;
using ir::Value;

Range all_rows(const Value& matrix) { return {0, matrix->shape.rows.count}; }
Range all_columns(const Value& x) { return {0, x->shape.columns}; }
Value rows_of(const Value& matrix, Range rows) { return submatrix(matrix, rows, all_columns(matrix)); }
Value columns_of(const Value& matrix, Range columns) { return submatrix(matrix, all_rows(matrix), columns); }

/// The columns of the keys that those columns of a result need.
Range keys_for(const HeadGroups& all, Range columns) {
  const std::int64_t group = all.heads * all.head_size;
  return scaled({columns.begin / group, ceil_div(columns.end, group)}, all.key_size);
}

/// In one operation every group has as many heads, so a group that is shared with another rank gets an
/// operation and a memory of its own. `make_piece` is given its columns of the result, and of the keys.
Value join_pieces(const HeadGroups& all, Range columns, const auto& make_piece) {
  const std::int64_t group = all.heads * all.head_size;
  std::vector<Value> pieces;
  for (Range piece{0, columns.begin}; piece.end < columns.end;) {
    piece.begin = piece.end;
    const bool is_whole = piece.begin % group == 0 && piece.begin + group <= columns.end;
    piece.end =
        is_whole ? columns.end / group * group : std::min(columns.end, round_up(piece.begin + 1, group));
    pieces.push_back(make_piece(piece, keys_for(all, piece)));
  }
  return pieces.size() == 1 ? pieces[0] : ir::join(std::move(pieces));
}

class TensorSplit {
 public:
  TensorSplit(int rank, int ranks) : rank_(rank), ranks_(ranks) {}

  Value split(const Value& result) {
    grains_ = find_grains(result);
    for (const Value& node : ir::Signature(result).states)
      next_state_ = std::max(next_state_, descriptor(node->op).layer(*node) + 1);
    for (const Value& node : topological_order(result)) wholes_.emplace(node, whole(node));
    if (grains_.at(result) != Grain{} || result->shape.columns < ranks_)
      fail("the model's result cannot be split over {} ranks; try --parallel pipeline", ranks_);
    const Value own = part(result, share_of_width(result->shape.columns, rank_, ranks_));
    if (rank_ != 0) return make(Op::exchange, {own}, Exchange{Exchange::Kind::send, 0});
    std::vector<Value> parts{own};
    for (int peer = 1; peer < ranks_; ++peer) {
      const Value theirs = slice(result, share_of_width(result->shape.columns, peer, ranks_));
      parts.push_back(make(Op::exchange, {own}, Exchange{Exchange::Kind::receive, peer, theirs}));
    }
    return ir::join(std::move(parts));
  }

 private:
  std::vector<Value> whole_inputs(const Value& node) const {
    std::vector<Value> inputs = node->inputs;
    for (Value& input : inputs) input = wholes_.at(input);
    return inputs;
  }

  /// Only those columns of a value that has a grain. They are made once, since they may come with a state.
  Value part(const Value& node, Range columns) {
    Value& known = parts_[{node, columns.begin, columns.end}];
    if (!known) known = make_part(node, columns);
    return known;
  }

  /// The same of any value, which is computed whole if it cannot be cut there.
  Value part_or_slice(const Value& node, Range columns) {
    const std::optional<Grain>& grain = grains_.at(node);
    const bool can_cut =
        grain && columns.begin % grain->head_size == 0 && columns.end % grain->head_size == 0;
    return can_cut ? part(node, columns) : slice(wholes_.at(node), columns);
  }

  Value make_part(const Value& node, Range columns) {
    if (node->op == Op::constant) return columns_of(node, columns);
    if (node->op == Op::slice) return part(node->inputs[0], shifted(columns, node->get<Range>().begin));
    if (node->op == Op::linear) return part_of_product(node, columns);
    if (node->op == Op::head_linear) return part_of_heads(node, columns);
    if (node->op == Op::attention) return part_of_attention(node, columns);
    if (node->op == Op::causal_convolution) return part_of_convolution(node, columns);
    if (node->op == Op::recurrence) return part_of_recurrence(node, columns);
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

  Value part_of_attention(const Value& node, Range columns) {
    auto options = node->get<ir::AttentionOptions>();
    return join_pieces(HeadGroups::of(node), columns, [&](Range piece, Range shared) {
      const Value keys = part_or_slice(node->inputs[1], shared);
      options.layer =
          caches_.try_emplace({node->get<ir::AttentionOptions>().layer, keys}, next_state_++).first->second;
      const Range heads{piece.begin / options.head_size, piece.end / options.head_size};
      return attention(part(node->inputs[0], piece), keys, part_or_slice(node->inputs[2], shared), options,
                       sinks_of(*node) ? columns_of(sinks_of(*node), heads) : nullptr,
                       position_bias_of(*node) ? rows_of(position_bias_of(*node), heads) : nullptr);
    });
  }

  Value part_of_heads(const Value& node, Range columns) {
    const std::span<const Value> all = head_matrices(*node);
    const std::int64_t size = node->shape.columns / std::ssize(all);
    const Range heads{columns.begin / size, columns.end / size};
    const Value& x = node->inputs[0];
    return head_linear(part(x, scaled(heads, x->shape.columns / std::ssize(all))),
                       {all.begin() + heads.begin, all.begin() + heads.end},
                       node->get<ir::HeadLinearOptions>());
  }

  Value part_of_convolution(const Value& node, Range columns) {
    auto options = node->get<ir::ConvolutionOptions>();
    options.layer = next_state_++;
    std::vector<Value> inputs = node->inputs;
    for (Value& input : inputs)
      input = input->op == Op::constant ? columns_of(input, columns) : part_or_slice(input, columns);
    return make(node->op, std::move(inputs), options);
  }

  Value part_of_recurrence(const Value& node, Range columns) {
    auto options = node->get<ir::RecurrenceOptions>();
    const HeadGroups all = HeadGroups::of(node);
    const auto heads = [&](Range of) { return Range{of.begin / all.head_size, of.end / all.head_size}; };
    // All the pieces read one part of an input, which is the part that its other readers take.
    const auto within = [&](int input, Range own, Range piece) {
      const Value x = part_or_slice(node->inputs[input], own);
      return piece == own ? x : slice(x, shifted(piece, -own.begin));
    };
    return join_pieces(all, columns, [&](Range piece, Range shared) {
      options.layer = next_state_++;
      const Range keys = keys_for(all, columns);
      return ir::recurrence(
          {within(0, keys, shared), within(1, keys, shared), within(2, columns, piece),
           within(3, heads(columns), heads(piece)), within(4, heads(columns), heads(piece))},
          options);
    });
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
      const Range rows = share_of_width(in[0]->shape.rows.count, rank_, ranks_);
      return sum(node, rows.size() == 0 ? nullptr : gather_part(rows_of(in[0], rows), in[1], rows));
    }
    // A norm across heads, which no rank should have to compute all of.
    if (node->op == Op::row_sum) {
      if (const std::optional<Grain> grain = grains_.at(in[0]); grain && grain->mixer) {
        const Range own = share_of(in[0], *grain, rank_, ranks_);
        return sum(node, own.size() == 0 ? nullptr : row_sum(part(in[0], own)));
      }
    }
    if (is_plain_product(node)) {
      const ir::Linear product = ir::Linear::of(node);
      if (const std::optional<Grain> grain = grains_.at(product.x); grain && !product.gated) {
        const Range own = share_of(product.x, *grain, rank_, ranks_);
        const Value total = sum(
            node, own.size() == 0 ? nullptr : linear(part(product.x, own), columns_of(product.weight, own)));
        return activate(product.activation, product.bias ? total + product.bias : total);
      }
    }
    return with_inputs(node, whole_inputs(node));
  }

  /// A share of every expert's width, so that the ranks are evenly loaded whichever experts are chosen.
  Value part_of_mixture(const Value& node) const {
    const Range own = share_of_width(node->inputs[3]->shape.columns, rank_, ranks_);
    if (own.size() == 0) return nullptr;
    std::vector<ir::Expert> networks;
    for (std::int64_t index = 0; index < expert_count(*node); ++index) {
      const auto [gate, up, down] = expert_of(node, index);
      networks.push_back({rows_of(gate, own), rows_of(up, own), columns_of(down, own)});
    }
    ir::Gating gating = gating_of(*node);
    if (const Value both = gating.up_biases) {
      gating.up_biases =
          ir::join({columns_of(both, own), columns_of(both, shifted(own, both->shape.columns / 2))});
      // The sum over the ranks must have these once.
      if (own.begin > 0) gating.down_biases = gating.down_biases * ir::scalar(0);
    }
    return experts(wholes_.at(node->inputs[0]), wholes_.at(node->inputs[1]), networks, gating);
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
  Grains grains_;
  std::unordered_map<Value, Value> wholes_;
  std::map<std::tuple<Value, std::int64_t, std::int64_t>, Value> parts_;
  /// For a layer and a part of its keys, the number of their cache.
  std::map<std::pair<int, Value>, int> caches_;
  Value last_sum_;
  /// Above the layers' own numbers, which the operations that stay whole keep.
  int next_state_ = 0;
};

}  // namespace

Value split_tensors(const Value& result, int rank, int ranks) {
  return TensorSplit(rank, ranks).split(result);
}

const Value& own_part(const Value& result) { return result->inputs[0]; }

}  // namespace pestle::compiler
