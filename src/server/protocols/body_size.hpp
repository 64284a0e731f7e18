#pragma once

#include <cstddef>
#include <string_view>

namespace pestle::server {

namespace limits {
inline constexpr std::size_t json_values = std::size_t{1} << 18;
/// In `prompt`, `tokens` or `input`, counted apart.
inline constexpr std::size_t token_ids = std::size_t{1} << 22;
}  // namespace limits

/// Throws a `Refusal` if `json` has too many values. Parsed, each takes many times the memory of its text.
void require_few_values(std::string_view json);

}  // namespace pestle::server
