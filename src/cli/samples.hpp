// Summaries of a benchmark's repetitions.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/measuring.hpp"
#include "cli/json_output.hpp"

namespace pestle::cli {

inline constexpr double giga = 1e9;

inline JsonText spread(const std::vector<double>& samples) {
  if (samples.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(samples);
  return JsonText::object(
      {{"min", least}, {"max", most}, {"samples", JsonText::array({samples.begin(), samples.end()})}});
}

}  // namespace pestle::cli
