// What is left to match after a terminal.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "text/grammar/graph.hpp"

namespace pestle::text {

/// Takes `steps` from the work that is `left`, and fails if there is too little.
void spend_work(std::size_t& left, std::size_t steps);

/// Sets of stacks, each stored once and sharing its lower parts. Where alternatives of a recursive schema
/// start alike, the stacks double with each level of nesting, but the stored sets grow by one.
class Stacks {
 public:
  using Id = std::uint32_t;

  struct Frame {
    /// Null where the text is complete.
    const GrammarNode* node = nullptr;
    /// The children of a sequence, or the repetitions, that are done.
    std::uint32_t done = 0;
    Id below = 0;

    auto operator<=>(const Frame&) const = default;
  };

  Id push(const Frame& frame) { return intern({frame}); }
  Id unite(std::vector<Id> sets, std::size_t& work_left, int depth = 0);
  /// The top frames. No two differ only in `below`.
  std::span<const Frame> tops(Id set) const { return *sets_[set]; }

  /// Drops all that the sets in `kept` do not need, and gives those their new ids.
  void keep_only(std::span<Id> kept);
  std::size_t bytes() const { return bytes_; }

 private:
  Id intern(std::vector<Frame> frames);

  std::map<std::vector<Frame>, Id> ids_;
  /// A set refers only to earlier ones.
  std::vector<const std::vector<Frame>*> sets_;
  std::map<std::vector<Id>, Id> unions_;
  std::size_t bytes_ = 0;
};

}  // namespace pestle::text
