// The operations with no inputs, and the one with no users.
#include <fmt/core.h>

#include <algorithm>

#include "ir/constant_values.hpp"
#include "ir/operands.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {
namespace {

const Argument& argument_of(const Node& node) { return *node.get<std::shared_ptr<const Argument>>(); }

}  // namespace

Value input(Input which) { return make(Op::input, {}, which); }

bool is_input(const Value& node, Input which) { return node->op == Op::input && node->get<Input>() == which; }

template <>
Descriptor describe<Op::input>() {
  const auto shape = [](const Node& node) { return Shape{declaration(node.get<Input>()).rows, 1}; };
  const auto meaning = [](const Operands& in, Cell at) -> double {
    const InputDeclaration& input = declaration(in.node->get<Input>());
    const std::vector<std::int32_t>& list = in.step.*input.list;
    return input.may_be_short && at.row >= std::ssize(list) ? 0 : list.at(at.row);
  };
  const auto label = [](const Node& node) { return std::string(declaration(node.get<Input>()).name); };
  return {"input",
          Extent::matrix,
          shape,
          meaning,
          {.label = label, .type = [](const Node&) { return DType::i32; }, .storage = Storage::given}};
}

Value features(std::int64_t columns) { return make(Op::features, {}, Shape{token_rows, columns}); }

template <>
Descriptor describe<Op::features>() {
  const auto meaning = [](const Operands& in, Cell at) -> double {
    return in.index(at) < std::ssize(in.step.features) ? in.step.features[in.index(at)] : 0;
  };
  return {"features",
          Extent::matrix,
          [](const Node& node) { return node.get<Shape>(); },
          meaning,
          {.storage = Storage::given}};
}

template <>
Descriptor describe<Op::argument>() {
  const auto meaning = [](const Operands& in, Cell at) -> double {
    const Argument& argument = argument_of(*in.node);
    if (!argument.integers.empty()) return argument.integers.at(in.index(at));
    return in.arguments.at(argument.name).at(in.index(at));
  };
  return {"argument",
          Extent::matrix,
          [](const Node& node) { return argument_of(node).shape; },
          meaning,
          {.label = [](const Node& node) { return fmt::format("argument[{}]", argument_of(node).name); },
           .type = [](const Node& node) { return argument_of(node).type; },
           .storage = Storage::given}};
}

Value constant(std::vector<float> values, std::int64_t rows) {
  const auto columns = static_cast<std::int64_t>(values.size()) / rows;
  auto owned = std::make_shared<const std::vector<float>>(std::move(values));
  const MatrixView view{DType::f32, reinterpret_cast<const std::byte*>(owned->data()), rows, columns,
                        columns};
  return make(Op::constant, {}, Constant{view, nullptr, std::move(owned)});
}

Value scalar(float value) { return constant({value}); }

template <>
Descriptor describe<Op::constant>() {
  const auto shape = [](const Node& node) {
    const MatrixView& view = node.get<Constant>().view;
    return Shape{{.count = view.rows}, view.columns};
  };
  const auto meaning = [](const Operands& in, Cell at) {
    return value_at(in.node->get<Constant>(), at.row, at.column);
  };
  return {"constant",
          Extent::matrix,
          shape,
          meaning,
          {.label = [](const Node& node) { return fmt::format("constant[{}]", name_of(node.type)); },
           .type = [](const Node& node) { return type_of(node.get<Constant>()); },
           .storage = Storage::given}};
}

template <>
Descriptor describe<Op::results>() {
  const auto meaning = [](const Operands& in) {
    std::vector<float> values;
    for (const Value& each : in.node->inputs)
      std::ranges::copy(in.evaluate(each).values, std::back_inserter(values));
    return values;
  };
  return {
      "results", Extent::matrix, [](const Node&) { return Shape{}; }, meaning, {.storage = Storage::given}};
}

}  // namespace pestle::ir
