// For arrays that are far larger than the caches.
#pragma once

#include <vector>

#include "codegen/loops.hpp"

namespace pestle::codegen {

struct Streaming {
  std::vector<int> prefetched;  ///< Buffers whose rows follow one another in memory.
  /// Spares memory the reading of what is about to be overwritten. Each row of the output must then be whole
  /// groups of 16 bytes, at addresses that are multiples of that.
  bool bypasses_caches = false;
  /// Calls go on for hundreds of KiB without a jump.
  bool is_sequential = false;

  bool operator==(const Streaming&) const = default;
};

/// It changes no result.
void add_streaming(LoopProgram& program, const Streaming& streaming);

/// Must follow stores that bypass the caches, before another thread reads them.
void finish_streaming();

}  // namespace pestle::codegen
