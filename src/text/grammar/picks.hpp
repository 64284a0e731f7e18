#pragma once

#include <bitset>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "text/grammar/graph.hpp"

namespace pestle::text {

/// Names the lists of options that `distinct` nodes have taken, so that one fits a frame of a stack. A list
/// takes memory only once it is extended, and not while it is merely offered.
class Picks {
 public:
  using Id = std::uint32_t;
  static constexpr Id none = 0;
  /// Leaves the top bit of a frame free.
  static constexpr Id id_limit = Id{1} << 31;

  Id with(Id list, std::uint32_t option) {
    const auto [entry, is_new] = places_.try_emplace(list, extended_.size());
    if (is_new) extended_.push_back(list);
    if (extended_.size() >= id_limit / max_distinct_options)
      reject_argument("too many items under 'uniqueItems'");
    return 1 + entry->second * max_distinct_options + option;
  }

  std::bitset<max_distinct_options> options_in(Id list) const {
    std::bitset<max_distinct_options> options;
    for (; list != none; list = extended_[(list - 1) / max_distinct_options])
      options.set((list - 1) % max_distinct_options);
    return options;
  }

 private:
  std::vector<Id> extended_;
  /// In `extended_`.
  std::unordered_map<Id, std::uint32_t> places_;
};

}  // namespace pestle::text
