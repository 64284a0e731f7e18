#include "compiler/rules.hpp"

#include <algorithm>

#include "ir/constant_values.hpp"
#include "ir/descriptor.hpp"
#include "ir/interpreter.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::compiler {
namespace {

using ir::Linear;
using ir::Op;
using ir::Value;

// Conditions.

/// A stack is left alone: the packer reads its parts in place, at their stored width.
bool is_foldable(const Value& node, const Usage& /*usage*/) {
  const auto is_constant = [](const Value& input) { return input->op == Op::constant; };
  return !node->inputs.empty() && node->op != Op::stack && node->op != Op::results &&
         std::ranges::all_of(node->inputs, is_constant);
}

bool is_stored_row_by_row(const Value& node, const Usage& /*usage*/) {
  const auto& constant = node->get<ir::Constant>();
  return constant.view.column_stride == 1 && constant.view.row_stride == constant.view.columns &&
         !constant.update;
}

bool is_one(const Value& node, const Usage& /*usage*/) {
  return node->shape == ir::Shape{} && value_at(node->get<ir::Constant>(), 0, 0) == 1;
}

bool is_output_indices(const Value& node, const Usage& /*usage*/) {
  return node->shape.rows == ir::output_rows;
}

/// Each row of the node depends on the same row of its inputs, and only the sampled rows are ever read.
bool is_needed_row_by_row(const Value& node, const Usage& usage) {
  const ir::Extent reads = descriptor(node->op).reads;
  const bool row_wise = reads == ir::Extent::element || reads == ir::Extent::row;
  return row_wise && node->shape.rows == ir::token_rows && !usage.needs_every_token(node);
}

bool has_no_epilogue(const Value& node, const Usage& /*usage*/) {
  return node->get<ir::LinearOptions>() == ir::LinearOptions{};
}

bool has_bias_at_most(const Value& node, const Usage& /*usage*/) {
  const auto& options = node->get<ir::LinearOptions>();
  return options == ir::LinearOptions{.has_bias = options.has_bias};
}

bool has_no_residual(const Value& node, const Usage& /*usage*/) {
  return !node->get<ir::LinearOptions>().has_residual;
}

bool can_share_a_product(const Value& first, const Value& second) {
  const Linear x = Linear::of(first);
  const Linear y = Linear::of(second);
  const auto is_plain = [](const Linear& part) {
    return is_stored(part.weight) && (!part.bias || part.bias->op == Op::constant);
  };
  const auto first_part = [](const Linear& part) -> const ir::Constant& {
    return pieces_of(part.weight).front()->get<ir::Constant>();
  };
  return x.x == y.x && is_plain(x) && is_plain(y) && !x.bias == !y.bias &&
         are_coded_alike(first_part(x), first_part(y));
}

// Results.

/// One product whose outputs are those of `products` side by side.
Linear join_products(std::span<const Value> products) {
  std::vector<Value> weights;
  std::vector<float> biases;
  for (const Value& product : products) {
    const Linear part = Linear::of(product);
    weights.push_back(part.weight);
    if (part.bias) std::ranges::copy(interpret(part.bias), std::back_inserter(biases));
  }
  return {.x = products[0]->inputs[0],
          .weight = stack(weights),
          .bias = biases.empty() ? nullptr : ir::constant(biases)};
}

Value transpose_in_place(const Match& m) {
  return make(Op::constant, {}, transposed(m[a]->get<ir::Constant>()));
}

Value reshape_in_place(const Match& m) {
  ir::Constant constant = m[a]->get<ir::Constant>();
  constant.view.rows = m[root]->shape.rows.count;
  constant.view.columns = constant.view.row_stride = m[root]->shape.columns;
  return make(Op::constant, {}, std::move(constant));
}

Value fold(const Match& m) { return ir::constant(interpret(m[root]), m[root]->shape.rows.count); }

Value select_rows_of_inputs(const Match& m) {
  std::vector<Value> inputs = m[a]->inputs;
  for (Value& input : inputs) {
    if (input->shape.rows == ir::token_rows) input = gather(input, m[b]);
  }
  return make(m[a]->op, std::move(inputs), m[a]->attributes);
}

Value absorb_bias(const Match& m) {
  if (m[b]->shape != ir::Shape{{}, m[a]->shape.columns}) return nullptr;
  Linear product = Linear::of(m[a]);
  product.bias = m[b];
  return product.node();
}

Value absorb_scale_and_shift(const Match& m) {
  if (m[b]->shape != ir::Shape{{}, m[a]->shape.columns} || m[c]->shape != m[b]->shape) return nullptr;
  Linear product = Linear::of(m[a]);
  product.weight = product.weight * transpose(m[b]);
  product.bias = product.bias ? product.bias * m[b] + m[c] : m[c];
  return product.node();
}

Value absorb_gate(const Match& m) {
  const Value& gate = m[a]->inputs[0];
  if (!can_share_a_product(gate, m[b]) || gate->shape != m[b]->shape) return nullptr;
  Linear product = join_products(std::array{gate, m[b]});
  product.activation = m[a]->get<Activation>();
  product.gated = true;
  return product.node();
}

Value absorb_activation(const Match& m) {
  Linear product = Linear::of(m[a]);
  product.activation = m[root]->get<Activation>();
  return product.node();
}

Value absorb_residual(const Match& m) {
  if (m[a]->shape != m[b]->shape) return nullptr;
  Linear product = Linear::of(m[a]);
  product.residual = m[b];
  return product.node();
}

/// Each sibling becomes a slice of the same joined product, and the copies of that product then merge.
Value join_with_siblings(const Match& m) {
  std::vector<Value> siblings;
  std::int64_t first_column = -1;
  std::int64_t columns = 0;
  for (const Value& user : m.usage.users(m[a])) {
    if (user->op != Op::linear || !has_bias_at_most(user, m.usage) || !can_share_a_product(m[root], user))
      continue;
    if (user == m[root]) first_column = columns;
    columns += user->shape.columns;
    siblings.push_back(user);
  }
  if (siblings.size() < 2 || first_column < 0) return nullptr;
  return slice(join_products(siblings).node(), {first_column, first_column + m[root]->shape.columns});
}

std::vector<std::vector<Rule>> make_stages() {
  const Pattern constant = op(Op::constant);
  const Pattern linear = op(Op::linear).used_once();
  const Pattern open_linear = linear.where(has_bias_at_most);
  return {
      {
          {"transpose-in-place", op(Op::transpose, {constant.as(a)}), transpose_in_place},
          {"reshape-in-place", op(Op::reshape, {constant.where(is_stored_row_by_row).as(a)}),
           reshape_in_place},
          {"fold-constants", any().where(is_foldable), fold},
          {"multiply-by-one", op(Op::multiply, {any(a), constant.where(is_one)}),
           [](const Match& m) { return m[a]; }},
          // Past the last attention, only the tokens that are sampled need computing.
          {"select-outputs-early",
           op(Op::gather, {any(a).where(is_needed_row_by_row), any(b).where(is_output_indices)}),
           select_rows_of_inputs},
          {"bias-into-linear", op(Op::add, {linear.where(has_no_epilogue).as(a), constant.as(b)}),
           absorb_bias},
      },
      {
          // These are applied while the product's tile is still in the L1 cache.
          {"gate-into-linear",
           op(Op::multiply, {op(Op::activate, {open_linear}).used_once().as(a), open_linear.as(b)}),
           absorb_gate},
          {"activation-into-linear", op(Op::activate, {open_linear.as(a)}), absorb_activation},
          {"residual-into-linear", op(Op::add, {linear.where(has_no_residual).as(a), any(b)}),
           absorb_residual},
      },
      {
          // One long stream of weights and one wait for the threads, instead of three.
          {"join-projections", op(Op::linear, {any(a)}).where(has_bias_at_most), join_with_siblings},
      },
  };
}

}  // namespace

const std::vector<std::vector<Rule>>& rule_stages() {
  static const std::vector<std::vector<Rule>> stages = make_stages();
  return stages;
}

const std::vector<Rule>& rounding_rules() {
  static const std::vector<Rule> rules{
      {"fold-batch-norm",
       op(Op::add, {op(Op::multiply,
                       {op(Op::linear).used_once().where(has_bias_at_most).as(a), op(Op::constant).as(b)})
                        .used_once(),
                    op(Op::constant).as(c)}),
       absorb_scale_and_shift}};
  return rules;
}

}  // namespace pestle::compiler
