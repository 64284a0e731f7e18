// Decides how many bits each matrix gets. How they are spent is a back end's business.
#pragma once

#include "compiler/sharding.hpp"
#include "ir/node.hpp"

namespace pestle::compiler {

/// The product that gives an optimised graph's logits, capped or not; null if none does.
ir::Value output_head(const ir::Value& logits);

/// Quantizes the weights of every product but a router's, and the token embeddings, in an optimised graph.
/// `bits` is 4 or 8; at 4, the few matrices that lose most by it get 6. With 0, only the matrices that
/// are stored quantized stay so. Those in a plain format are never rounded again, but become floats for a
/// device that has no kernels for them.
ir::Value quantize_weights(const ir::Value& result, int bits, const Shard& shard = {},
                           bool has_plain_kernels = true);

}  // namespace pestle::compiler
