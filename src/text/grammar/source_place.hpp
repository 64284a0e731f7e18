#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace pestle::text {

/// Refuses `source` for what is at `offset`.
[[noreturn]] inline void reject_at(std::string_view source, std::size_t offset, std::string_view what) {
  const std::string_view before = source.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  reject_argument("line {}, column {}: {}", 1 + std::ranges::count(before, '\n'),
                  1 + std::ssize(line) - std::ranges::count_if(line, utf8::is_continuation), what);
}

}  // namespace pestle::text
