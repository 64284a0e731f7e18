#pragma once

#include <string_view>
#include <vector>

#include "loading/team.hpp"

namespace pestle {

struct CollectiveTime {
  std::string_view operation;
  std::int64_t bytes = 0;  ///< Of the larger of what a rank gives and gets.
  double seconds = 0;
  /// What the busiest link carries each way, a second; so it can be set beside a link's own rate.
  double bus_bytes = 0;
};

/// Every rank calls it. Sizes go up by fours to `most_bytes`. Throws if an operation gives a wrong result.
std::vector<CollectiveTime> benchmark_collectives(Team& team, std::int64_t most_bytes, int repetitions,
                                                  const LoadOptions& options);

}  // namespace pestle
