#include "text/conversation/conversation.hpp"

#include <algorithm>
#include <array>

namespace pestle::text {

std::optional<Effort> effort_named(std::string_view name) {
  constexpr auto names =
      std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return std::min(static_cast<Effort>(found - names.begin()), Effort::high);
}

}  // namespace pestle::text
