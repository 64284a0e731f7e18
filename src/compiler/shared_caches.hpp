#pragma once

#include "ir/node.hpp"

namespace pestle::compiler {

/// A layer that attends to an earlier one's cache keeps nothing of a token. Where a model ends in such
/// layers, they are computed only for the tokens whose logits are wanted. No bit changes.
ir::Value skip_sharing_layers(const ir::Value& result);

}  // namespace pestle::compiler
