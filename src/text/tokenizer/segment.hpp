#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace pestle::text {

/// A stretch of text on its way to the model.
struct Segment {
  std::string_view text;
  /// How many leading bytes come from the input's first character, which Metaspace may treat differently.
  std::size_t lead = 0;

  Segment slice(std::size_t begin, std::size_t end) const {
    return {{text.data() + begin, end - begin}, lead - std::min(lead, begin)};
  }
};

}  // namespace pestle::text
