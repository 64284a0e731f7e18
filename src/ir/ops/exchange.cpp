#include "ir/ops/exchange.hpp"

#include "base/error.hpp"
#include "ir/descriptor.hpp"

namespace pestle::ir {
namespace {

Shape exchanged_shape(const Node& node) {
  const auto& exchange = node.get<Exchange>();
  if (exchange.kind == Exchange::Kind::receive) return exchange.origin->shape;
  const Shape& x = node.inputs[0]->shape;
  // A send has no values of its own.
  return exchange.kind == Exchange::Kind::send ? Shape{x.rows, 1} : x;
}

std::string exchange_label(const Node& node) {
  const auto& [kind, peer, origin] = node.get<Exchange>();
  if (kind == Exchange::Kind::sum) return "all_reduce";
  return fmt::format("{}[rank {}]", kind == Exchange::Kind::send ? "send" : "receive", peer);
}

}  // namespace

template <>
Descriptor describe<Op::exchange>() {
  const auto meaning = [](const Operands&, Cell) -> double {
    fail("an exchange has no meaning on one rank");
  };
  return {"exchange", Extent::matrix, exchanged_shape, meaning, {.label = exchange_label}};
}

}  // namespace pestle::ir
