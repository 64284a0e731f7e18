// Deterministic finite automata, over bytes or over characters.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.hpp"
#include "text/tokenizer/code_point_set.hpp"

namespace pestle::text {

/// What UTF-8 can write: every code point but the surrogates.
const CodePointSet& all_characters();

/// State 0 is the start, and every state leads to one that accepts. So one that accepts nothing has no
/// states.
class Automaton {
 public:
  static constexpr std::uint32_t dead = std::numeric_limits<std::uint32_t>::max();
  static constexpr std::size_t max_states = 100'000;

  struct Edge {
    char32_t first = 0;
    char32_t last = 0;
    std::uint32_t target = 0;
  };
  struct State {
    /// Sorted and disjoint.
    std::vector<Edge> edges;
    bool accepts = false;
    /// The fewest symbols that lead to acceptance.
    std::uint32_t distance = dead;
  };

  Automaton() = default;

  /// The automaton whose states are the keys that `start` leads to. `expand(key, add)` calls
  /// `add(first, last, next_key)` for rising ranges of symbols, and returns whether `key` accepts.
  template <class Key, class Expand>
  static Automaton explore(const Key& start, GrammarBudget& budget, const Expand& expand);

  static Automaton of_words(std::vector<std::u32string> words, GrammarBudget& budget);
  /// Any text of `least` or more of `members`.
  static Automaton of_length(std::uint32_t least, GrammarBudget& budget,
                             const CodePointSet& members = all_characters());
  Automaton intersect(const Automaton& other, GrammarBudget& budget) const;
  Automaton subtract(const Automaton& other, GrammarBudget& budget) const;
  /// The other texts of characters.
  Automaton complement(GrammarBudget& budget) const { return of_length(0, budget).subtract(*this, budget); }

  bool empty() const { return states_.empty(); }
  std::size_t size() const { return states_.size(); }
  const State& operator[](std::uint32_t state) const { return states_[state]; }
  /// The edges of `state` that end at `symbol` or later.
  std::span<const Edge> edges_from(std::uint32_t state, char32_t symbol) const;
  std::uint32_t next(std::uint32_t state, char32_t symbol) const;
  /// The state that `word` leads to from the start.
  std::uint32_t after(std::u32string_view word) const;
  bool matches(std::u32string_view word) const;
  /// Whether `state` accepts, and every character leads back to it.
  bool accepts_all_from(std::uint32_t state) const;

 private:
  /// Drops the states that cannot lead to acceptance.
  explicit Automaton(std::vector<State> states);

  Automaton product(const Automaton& other, bool other_must_accept, GrammarBudget& budget) const;

  std::vector<State> states_;
};

std::u32string as_bytes(std::string_view text);
std::u32string as_characters(std::string_view valid_utf8);

template <class Key, class Expand>
Automaton Automaton::explore(const Key& start, GrammarBudget& budget, const Expand& expand) {
  constexpr std::size_t steps_per_state = 8;
  std::map<Key, std::uint32_t> ids{{start, 0}};
  std::vector<const Key*> keys{&ids.begin()->first};
  std::vector<State> states;
  while (states.size() < keys.size()) {
    budget.spend(steps_per_state);
    State state;
    state.accepts = expand(*keys[states.size()], [&](char32_t first, char32_t last, const Key& next) {
      budget.spend(1);
      const auto [place, is_new] = ids.try_emplace(next, keys.size());
      if (is_new) keys.push_back(&place->first);
      if (keys.size() > max_states)
        reject_argument("too complex: it needs an automaton over the limit of {} states", max_states);
      std::vector<Edge>& edges = state.edges;
      if (!edges.empty() && edges.back().last + 1 == first && edges.back().target == place->second) {
        edges.back().last = last;
      } else {
        edges.push_back({first, last, place->second});
      }
    });
    states.push_back(std::move(state));
  }
  return Automaton(std::move(states));
}

}  // namespace pestle::text
