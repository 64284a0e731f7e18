#include "ir/ops/region.hpp"

#include "ir/operands.hpp"
#include "ir/ops.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

Value define_region(const Value& node) {
  std::vector<Value> values = node->inputs;
  for (const RegionStep& step : node->get<Region>()) {
    std::vector<Value> operands;
    operands.reserve(step.operands.size());
    for (const int operand : step.operands) operands.push_back(values[operand]);
    Attributes attributes;
    if (step.op == Op::activate) attributes = step.activation;
    if (step.op == Op::head_sum) attributes = HeadOptions{step.head_size};
    values.push_back(make(step.op, std::move(operands), std::move(attributes)));
  }
  return values.back();
}

std::string region_label(const Node& node) {
  std::string text;
  for (const RegionStep& step : node.get<Region>()) {
    text += text.empty() ? "region[" : " ";
    text += step.op == Op::activate ? name_of(step.activation) : name_of(step.op);
  }
  return text + "]";
}

}  // namespace

template <>
Descriptor describe<Op::region>() {
  const auto shape = [](const Node& node) {
    return Shape{broadcast_rows(node), node.get<Region>().back().columns};
  };
  const auto meaning = [](const Operands& in) { return in.evaluate(define_region(in.node)).values; };
  return {"region",
          Extent::row,
          shape,
          meaning,
          {.definition = define_region, .label = region_label, .takes_integers = true}};
}

}  // namespace pestle::ir
