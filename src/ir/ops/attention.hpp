#pragma once

#include <cstdint>

#include "ir/node.hpp"

namespace pestle::ir {

struct AttentionOptions {
  /// Whose cached keys and values these are. Operations that have the very same ones may share a cache.
  int layer = 0;
  std::int64_t head_size = 0;
  float scale = 1;
  /// If not 0, a token sees only this many: itself and those just before it.
  std::int64_t window = 0;
  /// If false, a token sees its whole sequence, which must be in one step, and nothing is cached.
  bool causal = true;
  bool has_position_bias = false;  ///< `attention` sets it.
  /// A causal token also sees as many later ones as `Input::lookaheads` says, which must be in its step. Its
  /// window stays where it was.
  bool looks_ahead = false;

  bool operator==(const AttentionOptions&) const = default;
};

/// Each token's query heads attend to the keys and values of its own sequence, up to its own position.
/// `sinks` has a score for each query head, which takes its share of the softmax and has no value.
/// `position_bias` is a constant with a row for each query head and 2R + 1 columns. The scaled score of a key
/// that lies d tokens after its query gains column R + clamp(d, -R, R).
Value attention(const Value& queries, const Value& keys, const Value& values, AttentionOptions options,
                const Value& sinks = nullptr, const Value& position_bias = nullptr);

/// Whether two attention operations have the very same keys and values, and so one cache. Each stores the
/// step's own, so neither has to run first, or on the same rank.
bool share_a_cache(const Node& a, const Node& b);

/// Attention for the step's outputs alone, to the keys and values that `earlier` has cached. It has no sinks
/// and no bias.
Value attend_again(const Value& queries, const Value& earlier);

/// Of an attention operation. Each may be null.
Value sinks_of(const Node& node);
Value position_bias_of(const Node& node);

}  // namespace pestle::ir
