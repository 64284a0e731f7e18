#pragma once

#include <cstdint>

#include "ir/node.hpp"

namespace pestle::ir {

struct AttentionOptions {
  int layer = 0;  ///< Whose cached keys and values these are.
  std::int64_t head_size = 0;
  float scale = 1;
  /// If not 0, a token sees only this many: itself and those just before it.
  std::int64_t window = 0;
  /// If false, a token sees its whole sequence, which must be in one step, and nothing is cached.
  bool causal = true;

  bool operator==(const AttentionOptions&) const = default;
};

/// Each token's query heads attend to the keys and values of its own sequence, up to its own position.
Value attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options);

}  // namespace pestle::ir
