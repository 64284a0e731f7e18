#include "ir/print.hpp"

#include <fmt/format.h>

#include <array>
#include <unordered_map>

namespace pestle::ir {
namespace {

std::string_view name_of(Activation activation) {
  constexpr std::array names{"none", "relu", "silu", "gelu", "gelu_tanh", "tanh", "sigmoid"};
  return names.at(static_cast<std::size_t>(activation));
}

std::string linear_label(const LinearOptions& options) {
  std::string text = options.has_bias ? "linear+bias" : "linear";
  if (options.activation != Activation::none) text += fmt::format("+{}", name_of(options.activation));
  if (options.gated) text += "+gate";
  return options.has_residual ? text + "+residual" : text;
}

std::string exchange_label(const Exchange& exchange) {
  if (exchange.kind == Exchange::Kind::sum) return "all_reduce";
  return fmt::format("{}[rank {}]", exchange.kind == Exchange::Kind::send ? "send" : "receive",
                     exchange.peer);
}

std::string region_label(const Region& region) {
  std::string text;
  for (const RegionStep& step : region) {
    text += text.empty() ? "region[" : " ";
    text += step.op == Op::activate ? name_of(step.activation) : name_of(step.op);
  }
  return text + "]";
}

}  // namespace

std::string label(const Node& node) {
  constexpr std::array input_names{"token_ids", "positions", "output_indices", "token_types", "position_ids"};
  switch (node.op) {
    case Op::input: return input_names.at(static_cast<std::size_t>(node.get<Input>()));
    case Op::argument: return fmt::format("argument[{}]", node.get<std::shared_ptr<const Argument>>()->name);
    case Op::shift: return fmt::format("shift[{}]", fmt::join(node.get<Shift>().offsets, " "));
    case Op::reduce: return fmt::format("reduce[{}]", name_of(node.get<Reduction>().combine));
    case Op::constant: return fmt::format("constant[{}]", name_of(node.type));
    case Op::slice: return fmt::format("slice[{}:{}]", node.get<Range>().begin, node.get<Range>().end);
    case Op::quantize: return fmt::format("quantize[{} bits]", node.get<Quantization>().bits);
    case Op::activate: return std::string(name_of(node.get<Activation>()));
    case Op::linear: return linear_label(node.get<LinearOptions>());
    case Op::attention: return fmt::format("attention[layer {}]", node.get<AttentionOptions>().layer);
    case Op::experts:
      return fmt::format("experts[{} of {}]", node.get<ExpertOptions>().chosen,
                         node.get<ExpertOptions>().experts);
    case Op::exchange: return exchange_label(node.get<Exchange>());
    case Op::region: return region_label(node.get<Region>());
    default: return std::string(name_of(node.op));
  }
}

std::string_view name_of(Op op) {
  constexpr std::array names{
      "input",    "argument",  "constant", "transpose", "stack",    "slice",    "gather",   "quantize",
      "reshape",  "rearrange", "join",     "shift",     "add",      "subtract", "multiply", "divide",
      "maximum",  "minimum",   "abs",      "sqrt",      "exp",      "log",      "sin",      "cos",
      "activate", "to_float",  "row_sum",  "row_max",   "head_sum", "linear",   "matmul",   "reduce",
      "rope",     "attention", "experts",  "pool",      "exchange", "region",   "results"};
  static_assert(names.size() == static_cast<std::size_t>(Op::results) + 1);
  return names.at(static_cast<std::size_t>(op));
}

std::string describe(const Shape& shape) {
  if (shape.rows == token_rows) return fmt::format("tokens x {}", shape.columns);
  if (shape.rows == output_rows) return fmt::format("outputs x {}", shape.columns);
  return fmt::format("{} x {}", shape.rows.count, shape.columns);
}

std::string print(const Value& result) {
  std::unordered_map<const Node*, std::size_t> numbers;
  std::string text;
  for (const Value& node : topological_order(result)) {
    std::string operands;
    for (const Value& input : node->inputs)
      operands += fmt::format("{}%{}", operands.empty() ? "" : ", ", numbers[input.get()]);
    text += fmt::format("%{} = {}({}) : {}\n", numbers.size(), label(*node), operands, describe(node->shape));
    numbers.emplace(node.get(), numbers.size());
  }
  return text;
}

}  // namespace pestle::ir
