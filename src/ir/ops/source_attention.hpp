// Cross-attention. An encoder's graph leaves keys and values in the pages of its source, and each step of
// the decoder's graph attends to them. A layer's part of a page is the same for those and for the decoder's
// own, so both must be equally wide.
#pragma once

#include <string>

#include "ir/ops/attention.hpp"

namespace pestle::ir {

/// Stores a layer's keys and values. It has no values of its own, and only comes after `earlier`, which may
/// be null, so that a chain of these can be a graph's result.
Value keep_source(const Value& keys, const Value& values, const AttentionOptions& options,
                  const Value& earlier);

/// Each token's query heads attend to the whole of its sequence's source.
Value attend_to_source(const Value& queries, const AttentionOptions& options);

/// The interpreter has no pages. It takes a layer's source, for all sequences, from the argument of this
/// name: each token's keys and then its values.
std::string source_argument(int layer);

}  // namespace pestle::ir
