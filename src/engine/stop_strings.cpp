#include "engine/stop_strings.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace pestle::engine {

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    if (stop.empty()) reject_argument("a stop string must not be empty");
    // Valid strings match only at characters' boundaries, so no cut splits one.
    if (utf8::find_invalid(stop) != std::string::npos) reject_argument("a stop string must be valid UTF-8");
  }
}

std::string StopStrings::push(std::string_view piece) {
  if (stopped()) return {};
  held_ += piece;
  std::size_t match = std::string::npos;
  for (const std::string& stop : stops_) {
    if (const std::size_t place = held_.find(stop); place < match) {
      match = place;
      found_ = stop;
    }
  }
  if (stopped()) {
    held_.resize(match);
    return finish();
  }
  std::string_view undecided = held_;
  const auto may_follow = [&](const std::string& stop) { return stop.starts_with(undecided); };
  while (!undecided.empty() && std::ranges::none_of(stops_, may_follow)) undecided.remove_prefix(1);
  std::string released = held_.substr(0, held_.size() - undecided.size());
  held_.erase(0, released.size());
  return released;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

}  // namespace pestle::engine
