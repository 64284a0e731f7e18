#include "server/protocols/ollama/times.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <utility>

namespace pestle::server::ollama {

std::string timestamp(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

std::optional<double> read_seconds(const Field& field) {
  constexpr double most = 1e9;
  if (!field) return std::nullopt;
  if (!field.is_string()) return std::clamp<double>(*field.number(-1e30, 1e30), -1, most);
  // The longer of two that start alike comes first. A bare number counts seconds.
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
      {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}, {"", 1}});
  std::string_view text = field.string();
  const bool is_negative = text.starts_with('-');
  if (is_negative) text.remove_prefix(1);
  double seconds = 0;
  do {
    double count = 0;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
    if (error != std::errc() || !(count >= 0))
      field.refuse("must be a number of seconds, or a duration such as 5m");
    text.remove_prefix(end - text.data());
    const auto& [name, size] =
        *std::ranges::find_if(units, [&](const auto& unit) { return text.starts_with(unit.first); });
    text.remove_prefix(name.size());
    seconds += count * size;
  } while (!text.empty());
  return is_negative && seconds > 0 ? -1 : std::min(seconds, most);
}

}  // namespace pestle::server::ollama
