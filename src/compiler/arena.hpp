#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pestle::compiler {

/// A value that is written by kernel `first` and last read by kernel `last`.
struct Lifetime {
  std::int64_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct ArenaLayout {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

/// No layout can be smaller. `values` are in order of `first`, here and below.
std::int64_t most_live_bytes(std::span<const Lifetime> values);

/// Gives each value the lowest offset that is free while it lives, in whichever of a few orders leaves the
/// least unused.
ArenaLayout plan_arena(std::span<const Lifetime> values);

}  // namespace pestle::compiler
