#include "compiler/arena.hpp"

#include <algorithm>

namespace pestle::compiler {

ArenaLayout plan_arena(std::span<const Lifetime> values) {
  ArenaLayout layout;
  std::vector<std::size_t> live;  // In order of offset.
  for (const Lifetime& value : values) {
    std::erase_if(live, [&](std::size_t other) { return values[other].last < value.first; });
    std::int64_t offset = 0;
    auto above = live.begin();
    for (; above != live.end() && layout.offsets[*above] < offset + value.bytes; ++above) {
      offset = layout.offsets[*above] + values[*above].bytes;
    }
    live.insert(above, layout.offsets.size());
    layout.offsets.push_back(offset);
    layout.bytes = std::max(layout.bytes, offset + value.bytes);
  }
  return layout;
}

}  // namespace pestle::compiler
