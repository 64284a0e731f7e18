#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace pestle::server {

/// The indices of the `count` highest scores, or of all. Equal scores keep their order.
inline std::vector<std::size_t> best_first(std::span<const float> scores, std::optional<int> count) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return scores[index]; });
  if (count && std::cmp_less(*count, order.size())) order.resize(*count);
  return order;
}

}  // namespace pestle::server
