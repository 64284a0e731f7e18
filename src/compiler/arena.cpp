#include "compiler/arena.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace pestle::compiler {
namespace {

using Indices = std::vector<std::size_t>;

constexpr int most_retries = 32;

/// Calls `action(index, live)` as each value is written, with the earlier ones that are still needed.
void follow_lives(std::span<const Lifetime> values, const auto& action) {
  Indices live;
  for (std::size_t index = 0; index < values.size(); ++index) {
    std::erase_if(live, [&](std::size_t other) { return values[other].last < values[index].first; });
    action(index, live);
    live.push_back(index);
  }
}

/// `neighbours` are the values that live at the same time as each.
ArenaLayout place_in_order(std::span<const Lifetime> values, const Indices& order,
                           std::vector<Indices>& neighbours) {
  constexpr std::int64_t unplaced = -1;
  ArenaLayout layout{std::vector(values.size(), unplaced)};
  for (const std::size_t index : order) {
    std::ranges::sort(neighbours[index], {}, [&](std::size_t other) { return layout.offsets[other]; });
    std::int64_t offset = 0;
    for (const std::size_t other : neighbours[index]) {
      if (layout.offsets[other] != unplaced && layout.offsets[other] < offset + values[index].bytes)
        offset = std::max(offset, layout.offsets[other] + values[other].bytes);
    }
    layout.offsets[index] = offset;
    layout.bytes = std::max(layout.bytes, offset + values[index].bytes);
  }
  return layout;
}

/// Higher goes first: the largest, the longest lived, both, and the earliest.
constexpr auto priorities = std::to_array<std::int64_t (*)(const Lifetime&)>({
    [](const Lifetime& value) { return value.bytes; },
    [](const Lifetime& value) { return static_cast<std::int64_t>(value.last - value.first); },
    [](const Lifetime& value) {
      return value.bytes * static_cast<std::int64_t>(value.last + 1 - value.first);
    },
    [](const Lifetime& /*value*/) { return std::int64_t{0}; },
});

}  // namespace

std::int64_t most_live_bytes(std::span<const Lifetime> values) {
  std::int64_t most = 0;
  follow_lives(values, [&](std::size_t index, const Indices& live) {
    std::int64_t bytes = values[index].bytes;
    for (const std::size_t other : live) bytes += values[other].bytes;
    most = std::max(most, bytes);
  });
  return most;
}

ArenaLayout plan_arena(std::span<const Lifetime> values) {
  std::vector<Indices> neighbours(values.size());
  follow_lives(values, [&](std::size_t index, const Indices& live) {
    neighbours[index] = live;
    for (const std::size_t other : live) neighbours[other].push_back(index);
  });
  const std::int64_t least = most_live_bytes(values);
  ArenaLayout best{.bytes = INT64_MAX};
  Indices best_order;
  for (const auto priority : priorities) {
    Indices order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t index) { return priority(values[index]); });
    if (ArenaLayout layout = place_in_order(values, order, neighbours); layout.bytes < best.bytes) {
      best = std::move(layout);
      best_order = std::move(order);
    }
    if (best.bytes == least) break;
  }
  // Where all of those waste room, the value that ended up on top goes first in another try.
  ArenaLayout latest = best;
  for (int retry = 0; retry < most_retries && best.bytes > least + least / 12; ++retry) {
    const auto top = std::ranges::max_element(
        best_order, {}, [&](std::size_t index) { return latest.offsets[index] + values[index].bytes; });
    std::rotate(best_order.begin(), top, top + 1);
    latest = place_in_order(values, best_order, neighbours);
    if (latest.bytes < best.bytes) best = latest;
  }
  return best;
}

}  // namespace pestle::compiler
