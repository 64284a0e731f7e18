#include "ir/signature.hpp"

#include <set>

#include "ir/descriptor.hpp"
#include "ir/ops/attention.hpp"

namespace pestle::ir {

Signature::Signature(const Value& result)
    : outputs(result->op == Op::results ? result->inputs : std::vector{result}) {
  std::set<Input> read;
  for (const Value& node : topological_order(result)) {
    if (node->op == Op::input) read.insert(node->get<Input>());
    if (node->op == Op::features) feature_columns = node->shape.columns;
    if (node->op == Op::attention && node->get<AttentionOptions>().looks_ahead)
      read.insert(Input::lookaheads);
    if (descriptor(node->op).layer != nullptr) states.push_back(node);
  }
  inputs.assign(read.begin(), read.end());
}

}  // namespace pestle::ir
