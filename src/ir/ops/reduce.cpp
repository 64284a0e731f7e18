#include "ir/ops/reduce.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ir/operands.hpp"
#include "ir/print.hpp"

namespace pestle::ir {
namespace {

Shape reduced_shape(const Node& node) {
  const std::int64_t values = fixed_shape(node).count();
  const auto& reduction = node.get<Reduction>();
  require(values % (reduction.length * reduction.inner) == 0, node, "the runs must be whole");
  return {{.count = values / (reduction.length * reduction.inner) * reduction.blocks()}, reduction.inner};
}

double reduce_block(const Operands& in, Cell at) {
  const auto& reduction = in.node->get<Reduction>();
  const std::int64_t first = at.row % reduction.blocks() * reduction.block;
  const auto value = [&](std::int64_t i) {
    return in[0].values.at((at.row / reduction.blocks() * reduction.length + i) * reduction.inner +
                           at.column);
  };
  double total = value(first);
  for (std::int64_t i = first + 1; i < std::min(first + reduction.block, reduction.length); ++i)
    total = reduction.combine == Op::add ? total + value(i) : larger(total, value(i));
  return total;
}

}  // namespace

template <>
Descriptor describe<Op::reduce>() {
  const auto label = [](const Node& node) {
    return fmt::format("reduce[{}]", name_of(node.get<Reduction>().combine));
  };
  return {"reduce", Extent::matrix, reduced_shape, reduce_block, {.label = label, .reads_flat = true}};
}

}  // namespace pestle::ir
