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

/// Gives each value the lowest offset that is free while it lives. `values` are in order of `first`.
ArenaLayout plan_arena(std::span<const Lifetime> values);

}  // namespace pestle::compiler
