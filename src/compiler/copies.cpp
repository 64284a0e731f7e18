#include "compiler/copies.hpp"

#include <unordered_set>

#include "compiler/schedule.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/region.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;

/// Only a region can read a shift.
Value copy(const Value& view) {
  if (view->op != Op::shift) return ir::join({view});
  return make(Op::region, {view, ir::scalar(1)},
              ir::Region{{.op = Op::multiply, .operands = {0, 1}, .columns = view->shape.columns}});
}

}  // namespace

Value add_copies(const Value& results) {
  return rebuild(results, [](const Value& node, std::vector<Value> inputs) {
    std::unordered_set<Value> claimed;
    for (Value& input : inputs) {
      if ((input->op == Op::shift && node->op != Op::region) ||
          (input->op == Op::slice && descriptor(node->op).reads_flat))
        input = copy(input);
      if (node->op != Op::results) continue;
      while (input->op == Op::reshape) input = input->inputs[0];
      if (!is_kernel(input) || !claimed.insert(input).second) input = copy(input);
    }
    return with_inputs(node, std::move(inputs));
  });
}

}  // namespace pestle::compiler
