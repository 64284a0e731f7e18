// The operations that move values and compute none.
#include <fmt/format.h>

#include <algorithm>

#include "base/coded_matrix.hpp"
#include "base/error.hpp"
#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/print.hpp"
#include "ir/shift.hpp"

namespace pestle::ir {
namespace {

DType first_type(const Node& node) { return node.inputs[0]->type; }
DType integers_or_floats(const Node& node) {
  return first_type(node) == DType::i32 ? DType::i32 : DType::f32;
}

std::vector<float> same_values(const Operands& in) { return in[0].values; }

}  // namespace

Value transpose(const Value& matrix) { return make(Op::transpose, {matrix}); }

template <>
Descriptor describe<Op::transpose>() {
  const auto shape = [](const Node& node) {
    const Shape& x = fixed_shape(node);
    return Shape{{.count = x.columns}, x.rows.count};
  };
  return {"transpose",
          Extent::moved_element,
          shape,
          [](const Operands& in, Cell at) { return in[0](at.column, at.row); },
          {.type = first_type}};
}

Value stack(const std::vector<Value>& parts) {
  std::vector<Value> pieces;
  for (const Value& part : parts) std::ranges::copy(pieces_of(part), std::back_inserter(pieces));
  return make(Op::stack, std::move(pieces));
}

std::span<const Value> pieces_of(const Value& matrix) {
  if (matrix->op == Op::quantize) return pieces_of(matrix->inputs[0]);
  return matrix->op == Op::stack ? std::span(matrix->inputs) : std::span(&matrix, 1);
}

bool is_stored(const Value& matrix) {
  const auto is_constant = [](const Value& piece) { return piece->op == Op::constant; };
  return matrix->op != Op::quantize && std::ranges::all_of(pieces_of(matrix), is_constant);
}

template <>
Descriptor describe<Op::stack>() {
  const auto shape = [](const Node& node) {
    Shape all{{.count = 0}, node.inputs[0]->shape.columns};
    for (const Value& part : node.inputs) {
      require(part->shape.is_fixed() && part->shape.columns == all.columns, node,
              "the parts must have fixed rows and equal columns");
      all.rows.count += part->shape.rows.count;
    }
    return all;
  };
  const auto meaning = [](const Operands& in, Cell at) {
    std::size_t part = 0;
    for (; at.row >= in[part].rows; ++part) at.row -= in[part].rows;
    return in[part](at);
  };
  const auto type = [](const Node& node) {
    const auto is_like_first = [&](const Value& part) { return part->type == first_type(node); };
    return std::ranges::all_of(node.inputs, is_like_first) ? first_type(node) : DType::f32;
  };
  return {"stack", Extent::moved_element, shape, meaning, {.type = type, .storage = Storage::given}};
}

Value slice(const Value& x, Range columns) { return make(Op::slice, {x}, columns); }

template <>
Descriptor describe<Op::slice>() {
  const auto shape = [](const Node& node) {
    const Shape& x = node.inputs[0]->shape;
    const auto& columns = node.get<Range>();
    require(columns.begin >= 0 && columns.size() > 0 && columns.end <= x.columns, node, "no such columns");
    return Shape{x.rows, columns.size()};
  };
  const auto meaning = [](const Operands& in, Cell at) {
    return in[0](at.row, in.node->get<Range>().begin + at.column);
  };
  const auto label = [](const Node& node) {
    return fmt::format("slice[{}:{}]", node.get<Range>().begin, node.get<Range>().end);
  };
  return {"slice", Extent::row, shape, meaning, {.label = label, .storage = Storage::view}};
}

Value gather(const Value& table, const Value& indices) { return make(Op::gather, {table, indices}); }
Value gather_part(const Value& part, const Value& indices, Range rows) {
  return make(Op::gather, {part, indices}, rows);
}

bool is_token_embedding(const Value& node) {
  return node->op == Op::gather && node->inputs[0]->op == Op::constant &&
         is_input(node->inputs[1], Input::token_ids);
}

template <>
Descriptor describe<Op::gather>() {
  const auto shape = [](const Node& node) {
    require(node.inputs[1]->type == DType::i32, node, "the indices must be integers");
    return Shape{node.inputs[1]->shape.rows, node.inputs[0]->shape.columns};
  };
  const auto meaning = [](const Operands& in, Cell at) {
    const auto wanted = static_cast<std::int64_t>(in[1](at.row, 0));
    if (const auto* part = in.node->attributes.find<Range>())
      return wanted >= part->begin && wanted < part->end ? in[0](wanted - part->begin, at.column) : 0;
    return in[0](wanted + (wanted < 0 ? in[0].rows : 0), at.column);
  };
  return {
      "gather", Extent::moved_element, shape, meaning, {.type = integers_or_floats, .takes_integers = true}};
}

Value quantize(const Value& matrix, const WeightFormat& coding) {
  return make(Op::quantize, {matrix}, coding);
}

template <>
Descriptor describe<Op::quantize>() {
  const auto shape = [](const Node& node) {
    const Shape& x = node.inputs[0]->shape;
    const auto& coding = node.get<WeightFormat>();
    const bool has_kernels = coding.is_plain()
                                 ? plain_formats::index_of(coding) < plain_formats::all.size()
                                 : is_code_width(coding.bits) && coding == WeightFormat::rotated(coding.bits);
    require(x.is_fixed() && (has_kernels || coding == fp8_format), node, "weights take 3, 4, 5, 6 or 8 bits");
    return x;
  };
  const auto label = [](const Node& node) {
    return fmt::format("quantize[{} bits]", node.get<WeightFormat>().bits);
  };
  return {"quantize",
          Extent::matrix,
          shape,
          same_values,
          {.label = label, .type = first_type, .storage = Storage::given}};
}

std::vector<Constant> parts_of(const Value& matrix) {
  if (matrix->op == Op::quantize) return parts_of(matrix->inputs[0]);
  std::vector<Constant> parts;
  for (const Value& part : pieces_of(matrix)) {
    if (part->op != Op::constant) fail("linear: the weight must be a constant, not a {}", name_of(part->op));
    parts.push_back(part->get<Constant>());
  }
  return parts;
}

Value reshape(const Value& x, std::int64_t columns) {
  if (x->op == Op::reshape) return reshape(x->inputs[0], columns);
  if (x->shape.columns == columns) return x;
  return make(Op::reshape, {x}, Shape{{.count = x->shape.count() / columns}, columns});
}

template <>
Descriptor describe<Op::reshape>() {
  const auto shape = [](const Node& node) {
    require(node.get<Shape>().count() == fixed_shape(node).count(), node, "the number of values must stay");
    return node.get<Shape>();
  };
  return {"reshape",
          Extent::moved_element,
          shape,
          same_values,
          {.type = integers_or_floats, .takes_integers = true, .storage = Storage::view, .reads_flat = true}};
}

Value rearrange(const Value& x, const Layout& layout) {
  if (x->op == Op::reshape) return rearrange(x->inputs[0], layout);
  if (layout.is_all_of(x->shape.count())) return reshape(x, layout.columns());
  if (x->op == Op::rearrange) {
    if (const auto direct = compose(layout, x->get<Layout>())) return rearrange(x->inputs[0], *direct);
  }
  return make(Op::rearrange, {x}, layout);
}

template <>
Descriptor describe<Op::rearrange>() {
  const auto shape = [](const Node& node) {
    const std::int64_t values = fixed_shape(node).count();
    const auto& layout = node.get<Layout>();
    require(layout.reach().begin >= 0 && layout.reach().end <= values, node, "no such values");
    return Shape{{.count = layout.count() / layout.columns()}, layout.columns()};
  };
  const auto meaning = [](const Operands& in, Cell at) -> double {
    return in[0].values.at(in.node->get<Layout>().source(in.index(at)));
  };
  return {"rearrange",
          Extent::moved_element,
          shape,
          meaning,
          {.type = integers_or_floats, .takes_integers = true, .reads_flat = true}};
}

Value join(std::vector<Value> parts) { return make(Op::join, std::move(parts)); }

template <>
Descriptor describe<Op::join>() {
  const auto shape = [](const Node& node) {
    Shape all{broadcast_rows(node), 0};
    for (const Value& part : node.inputs) all.columns += part->shape.columns;
    return all;
  };
  const auto meaning = [](const Operands& in, Cell at) {
    std::size_t part = 0;
    for (; at.column >= in[part].columns; ++part) at.column -= in[part].columns;
    return in[part](at);
  };
  return {"join", Extent::row, shape, meaning, {.type = integers_or_floats, .takes_integers = true}};
}

template <>
Descriptor describe<Op::shift>() {
  const auto shape = [](const Node& node) {
    const Shape& x = fixed_shape(node);
    const std::vector<std::int64_t>& sizes = node.get<Shift>().sizes;
    require(product(sizes) == x.count() && sizes.back() == x.columns, node, "the grid must be the matrix");
    return x;
  };
  const auto meaning = [](const Operands& in, Cell at) {
    const auto& shift = in.node->get<Shift>();
    const std::optional<std::int64_t> row = shift.source_row(at.row);
    const std::optional<std::int64_t> column = shift.source(shift.sizes.size() - 1, at.column);
    return row && column ? in[0](*row, *column) : shift.fill;
  };
  const auto label = [](const Node& node) {
    return fmt::format("shift[{}]", fmt::join(node.get<Shift>().offsets, " "));
  };
  return {"shift", Extent::moved_element, shape, meaning, {.label = label, .storage = Storage::view}};
}

}  // namespace pestle::ir
