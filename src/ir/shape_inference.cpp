#include <algorithm>

#include "base/error.hpp"
#include "ir/constant_values.hpp"
#include "ir/node.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

constexpr Rows one_row{};

void require(bool holds, const Node& node, std::string_view rule) {
  if (holds) return;
  std::string shapes;
  for (const Value& input : node.inputs) shapes += (shapes.empty() ? "" : ", ") + describe(input->shape);
  fail("{}({}): {}", name_of(node.op), shapes, rule);
}

bool is_fixed(const Shape& shape) { return shape.rows.kind == Rows::Kind::fixed; }

Rows broadcast_rows(const Node& node) {
  Rows rows = one_row;
  for (const Value& input : node.inputs) {
    if (input->shape.rows == one_row) continue;
    require(rows == one_row || rows == input->shape.rows, node, "the rows do not broadcast");
    rows = input->shape.rows;
  }
  return rows;
}

Shape broadcast_shape(const Node& node) {
  const std::int64_t a = node.inputs.front()->shape.columns;
  const std::int64_t b = node.inputs.back()->shape.columns;
  const bool repeats = node.inputs.back()->shape.rows == one_row && a % b == 0;
  require(a == b || a == 1 || b == 1 || repeats, node, "the columns do not broadcast");
  return {broadcast_rows(node), std::max(a, b)};
}

Shape stack_shape(const Node& node) {
  Shape shape{{Rows::Kind::fixed, 0}, node.inputs[0]->shape.columns};
  for (const Value& part : node.inputs) {
    require(is_fixed(part->shape) && part->shape.columns == shape.columns, node,
            "the parts must have fixed rows and equal columns");
    shape.rows.count += part->shape.rows.count;
  }
  return shape;
}

Shape linear_shape(const Node& node) {
  const auto& options = node.get<LinearOptions>();
  const Shape& x = node.inputs[0]->shape;
  const Shape& weight = node.inputs[1]->shape;
  require(is_fixed(weight) && weight.columns == x.columns, node, "the weight must be outputs x inputs");
  require(!options.gated || weight.rows.count % 2 == 0, node,
          "a gated weight must have an even number of rows");
  require(!options.has_bias || node.inputs[2]->shape == Shape{one_row, weight.rows.count}, node,
          "the bias must have one value for each output");
  const Shape result{x.rows, options.gated ? weight.rows.count / 2 : weight.rows.count};
  require(!options.has_residual || node.inputs.back()->shape == result, node,
          "the residual must have the result's shape");
  return result;
}

Shape joined_shape(const Node& node) {
  Shape shape{broadcast_rows(node), 0};
  for (const Value& part : node.inputs) shape.columns += part->shape.columns;
  return shape;
}

Shape matmul_shape(const Node& node) {
  const std::int64_t batches = node.get<Batches>().count;
  const Shape& a = node.inputs[0]->shape;
  const Shape& b = node.inputs[1]->shape;
  require(is_fixed(a) && a.rows.count % batches == 0 && b.rows.count == batches * a.columns, node,
          "each batch needs a row of the second for every column of the first");
  return {a.rows, b.columns};
}

/// Of the operations that count a matrix's values from its first to its last.
Shape flat_shape(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  require(is_fixed(x), node, "the rows must be fixed");
  if (node.op == Op::reshape) {
    require(node.get<Shape>().count() == x.count(), node, "the number of values must stay");
    return node.get<Shape>();
  }
  if (node.op == Op::rearrange) {
    const auto& layout = node.get<Layout>();
    require(layout.reach().begin >= 0 && layout.reach().end <= x.count(), node, "no such values");
    return {{.count = layout.count() / layout.columns()}, layout.columns()};
  }
  if (node.op == Op::shift) {
    const std::vector<std::int64_t>& sizes = node.get<Shift>().sizes;
    require(product(sizes) == x.count() && sizes.back() == x.columns, node, "the grid must be the matrix");
    return x;
  }
  const auto& reduction = node.get<Reduction>();
  require(x.count() % (reduction.length * reduction.inner) == 0, node, "the runs must be whole");
  return {{.count = x.count() / (reduction.length * reduction.inner) * reduction.blocks()}, reduction.inner};
}

Shape shape_of_heads(const Node& node) {
  const Shape& x = node.inputs[0]->shape;
  const std::int64_t head_size = node.get<HeadOptions>().head_size;
  require(head_size > 0 && x.columns % head_size == 0, node, "a row must hold whole heads");
  return x;
}

Shape rope_shape(const Node& node) {
  const Shape x = shape_of_heads(node);
  const Shape& cosines = node.inputs[1]->shape;
  require(cosines == node.inputs[2]->shape && cosines.rows == x.rows &&
              2 * cosines.columns <= node.get<HeadOptions>().head_size,
          node, "each row needs a cosine and a sine for every pair that turns");
  return x;
}

Shape attention_shape(const Node& node) {
  const Shape& queries = node.inputs[0]->shape;
  const Shape& keys = node.inputs[1]->shape;
  require(queries.rows == token_rows && keys.rows == token_rows && keys == node.inputs[2]->shape, node,
          "every token needs a query, and a key and a value of one size");
  require(keys.columns % node.get<AttentionOptions>().head_size == 0 && queries.columns % keys.columns == 0,
          node, "the query heads must divide evenly among the key heads");
  return queries;
}

/// Whether it is `count` matrices of one shape, stacked and perhaps quantized.
bool is_stack_of(const Value& matrix, std::int64_t count, const Shape& shape) {
  if (matrix->op == Op::quantize) return is_stack_of(matrix->inputs[0], count, shape);
  return matrix->op == Op::stack && std::ssize(matrix->inputs) == count &&
         std::ranges::all_of(matrix->inputs, [&](const Value& part) { return part->shape == shape; });
}

Shape experts_shape(const Node& node) {
  const auto& options = node.get<ExpertOptions>();
  const Shape& x = node.inputs[0]->shape;
  const std::int64_t inner = node.inputs[3]->shape.columns;
  require(options.chosen >= 1 && options.chosen <= options.experts, node,
          "from one to all experts must be chosen");
  require(node.inputs[1]->shape == Shape{x.rows, options.experts}, node,
          "each row needs a score for every expert");
  require(is_stack_of(node.inputs[2], 2 * options.experts, {{Rows::Kind::fixed, inner}, x.columns}) &&
              is_stack_of(node.inputs[3], options.experts, {{Rows::Kind::fixed, x.columns}, inner}),
          node, "every expert needs a gate, an up and a down matrix of the same sizes");
  return x;
}

Shape exchanged_shape(const Node& node) {
  const auto& exchange = node.get<Exchange>();
  if (exchange.kind == Exchange::Kind::receive) return exchange.origin->shape;
  const Shape& x = node.inputs[0]->shape;
  // A send has no values of its own.
  return exchange.kind == Exchange::Kind::send ? Shape{x.rows, 1} : x;
}

Shape infer_shape(const Node& node) {
  const Shape first = node.inputs.empty() ? Shape{} : node.inputs[0]->shape;
  switch (node.op) {
    case Op::input: return {node.get<Input>() == Input::output_indices ? output_rows : token_rows, 1};
    case Op::argument: return node.get<std::shared_ptr<const Argument>>()->shape;
    case Op::constant:
      return {{Rows::Kind::fixed, node.get<Constant>().view.rows}, node.get<Constant>().view.columns};
    case Op::transpose:
      require(is_fixed(first), node, "the rows must be fixed");
      return {{Rows::Kind::fixed, first.columns}, first.rows.count};
    case Op::stack: return stack_shape(node);
    case Op::slice: {
      const auto& columns = node.get<Range>();
      require(columns.begin >= 0 && columns.size() > 0 && columns.end <= first.columns, node,
              "no such columns");
      return {first.rows, columns.size()};
    }
    case Op::gather:
      require(node.inputs[1]->type == DType::i32, node, "the indices must be integers");
      return {node.inputs[1]->shape.rows, first.columns};
    case Op::quantize: {
      const int bits = node.get<Quantization>().bits;
      require(is_fixed(first) && (bits == 4 || bits == 6 || bits == 8), node, "weights take 4, 6 or 8 bits");
      return first;
    }
    case Op::reshape:
    case Op::rearrange:
    case Op::shift:
    case Op::reduce: return flat_shape(node);
    case Op::join: return joined_shape(node);
    case Op::matmul: return matmul_shape(node);
    case Op::results: return {};
    case Op::row_max:
    case Op::row_sum: return {first.rows, 1};
    case Op::head_sum: return shape_of_heads(node);
    case Op::linear: return linear_shape(node);
    case Op::rope: return rope_shape(node);
    case Op::attention: return attention_shape(node);
    case Op::experts: return experts_shape(node);
    case Op::pool:
      require(first.rows == token_rows, node, "every token needs a row");
      return {output_rows, first.columns * std::ssize(node.get<std::vector<Pooling>>())};
    case Op::exchange: return exchanged_shape(node);
    case Op::region: return {broadcast_rows(node), node.get<Region>().back().columns};
    default: return broadcast_shape(node);
  }
}

DType infer_type(const Node& node) {
  if (node.op == Op::input) return DType::i32;
  if (node.op == Op::constant) return type_of(node.get<Constant>());
  if (node.op == Op::argument) return node.get<std::shared_ptr<const Argument>>()->type;
  if (node.op == Op::reshape || node.op == Op::rearrange || node.op == Op::join) {
    return node.inputs[0]->type == DType::i32 ? DType::i32 : DType::f32;
  }
  const bool takes_integers =
      node.op == Op::to_float || node.op == Op::gather || node.op == Op::pool || node.op == Op::region;
  const bool has_integers =
      std::ranges::any_of(node.inputs, [](const Value& input) { return input->type == DType::i32; });
  require(takes_integers || !has_integers, node, "integers need to_float first");
  require(node.op != Op::to_float || has_integers, node, "the operand must hold integers");
  const auto is_like_first = [&](const Value& input) { return input->type == node.inputs[0]->type; };
  const bool keeps_type = node.op == Op::transpose || node.op == Op::quantize ||
                          (node.op == Op::stack && std::ranges::all_of(node.inputs, is_like_first)) ||
                          (node.op == Op::gather && node.inputs[0]->type == DType::i32);
  return keeps_type ? node.inputs[0]->type : DType::f32;
}

}  // namespace

Value make(Op op, std::vector<Value> inputs, Attributes attributes) {
  auto node = std::make_shared<Node>(Node{op, std::move(inputs), std::move(attributes), {}, {}});
  node->shape = infer_shape(*node);
  node->type = infer_type(*node);
  for (const Value& input : node->inputs) node->depth = std::max(node->depth, input->depth + 1);
  return node;
}

}  // namespace pestle::ir
