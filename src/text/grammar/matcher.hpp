// A deterministic automaton over bytes for a grammar, built only as far as it is used.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "text/grammar/picks.hpp"
#include "text/grammar/stacks.hpp"
#include "text/grammar/string_cursor.hpp"

namespace pestle::text {

/// A mask that takes more ends its request. This bounds the memory of its states too.
inline constexpr std::size_t max_work_per_mask = 1'000'000;

/// From every state but `dead`, some text completes the grammar.
class Matcher {
 public:
  using State = std::uint32_t;
  static constexpr State dead = 0;

  /// A place within a terminal, and all that may follow the terminal there.
  struct Item {
    const GrammarNode* terminal = nullptr;
    /// Other terminals than strings and texts use only its `state`.
    StringCursor cursor;
    Stacks::Id rest = 0;

    auto operator<=>(const Item&) const = default;
  };

  struct Position {
    std::vector<Item> items;
    bool is_complete = false;

    bool operator==(const Position&) const = default;
  };

  Matcher();

  State start(const GrammarNode& root);
  State next(State state, std::uint8_t byte) {
    const State known = transitions_[std::size_t{state} * 256 + byte];
    return known != unknown ? known : find_next(state, byte);
  }
  State next_special(State state, std::string_view spelling);
  bool allows_special(State state, std::string_view spelling) const;

  const Position& position(State state) const { return *positions_[state]; }
  State state_of(const Position& position);

  std::size_t bytes() const { return bytes_ + stacks_.bytes(); }
  /// Forgets all other states, and gives these the names that they have from now on.
  void keep_only(std::span<State* const> states);

  /// Allows `steps` more of work on new states, after which the matcher fails. A step is about one item.
  void limit_work(std::size_t steps) { work_left_ = steps; }
  std::size_t work_left() const { return work_left_; }

 private:
  static constexpr State unknown = std::numeric_limits<State>::max();

  struct Hash {
    std::size_t operator()(const Position& position) const;
  };

  State find_next(State state, std::uint8_t byte);
  /// Adds `item` to `building_` if it can go on, and what follows it to `pending_` if it can end.
  void keep(const Item& item);
  void resume(Stacks::Id rest);
  void enter(const GrammarNode* node, std::uint32_t done, Stacks::Id rest);
  void expand(const GrammarNode& node, std::uint32_t done, Stacks::Id rest);
  void expand_distinct(const GrammarNode& node, std::uint32_t done, Stacks::Id rest);
  /// Follows `pending_` down to terminals, and returns the state of `building_`.
  State finish_building();
  void work(std::size_t steps) { spend_work(work_left_, steps); }

  Stacks stacks_;
  Picks picks_;
  std::unordered_map<Position, State, Hash> states_;
  std::vector<const Position*> positions_;
  std::vector<State> transitions_;
  std::size_t bytes_ = 0;
  std::size_t work_left_ = std::numeric_limits<std::size_t>::max();

  Position building_;
  /// Choices sort last, so that all the ways into a value are united before its alternatives are opened.
  std::map<std::tuple<GrammarNode::Kind, const GrammarNode*, std::uint32_t>, std::vector<Stacks::Id>>
      pending_;
};

}  // namespace pestle::text
