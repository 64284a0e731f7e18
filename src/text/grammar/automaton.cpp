#include "text/grammar/automaton.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/utf8.hpp"

namespace pestle::text {
namespace {

void measure_distances(std::vector<Automaton::State>& states) {
  std::vector<std::vector<std::uint32_t>> sources(states.size());
  std::vector<std::uint32_t> nearest_first;
  for (std::uint32_t id = 0; id < states.size(); ++id) {
    for (const Automaton::Edge& edge : states[id].edges) sources[edge.target].push_back(id);
    if (!states[id].accepts) continue;
    states[id].distance = 0;
    nearest_first.push_back(id);
  }
  for (std::size_t i = 0; i < nearest_first.size(); ++i) {
    const std::uint32_t id = nearest_first[i];
    for (const std::uint32_t source : sources[id]) {
      if (states[source].distance != Automaton::dead) continue;
      states[source].distance = states[id].distance + 1;
      nearest_first.push_back(source);
    }
  }
}

}  // namespace

Automaton::Automaton(std::vector<State> states) {
  measure_distances(states);
  std::vector<std::uint32_t> new_ids;
  for (State& state : states) {
    new_ids.push_back(state.distance == dead ? dead : states_.size());
    if (state.distance != dead) states_.push_back(std::move(state));
  }
  for (State& state : states_) {
    for (Edge& edge : state.edges) edge.target = new_ids[edge.target];
    std::erase_if(state.edges, [](const Edge& edge) { return edge.target == dead; });
  }
}

Automaton Automaton::of_words(std::vector<std::u32string> words, GrammarBudget& budget) {
  std::sort(words.begin(), words.end());
  // The words from `begin` to `end` share their first `depth` symbols.
  using Prefix = std::array<std::size_t, 3>;
  return explore(Prefix{0, words.size(), 0}, budget, [&](const Prefix& prefix, const auto& add) {
    auto [begin, end, depth] = prefix;
    while (begin < end && words[begin].size() == depth) ++begin;
    const bool is_word = begin != prefix[0];
    while (begin < end) {
      const std::size_t first = begin;
      const char32_t symbol = words[first][depth];
      while (begin < end && words[begin][depth] == symbol) ++begin;
      add(symbol, symbol, Prefix{first, begin, depth + 1});
    }
    return is_word;
  });
}

Automaton Automaton::of_length(std::uint32_t least, GrammarBudget& budget, const CodePointSet& members) {
  const std::vector<char32_t>& edges = members.edges();
  return explore(least, budget, [&](std::uint32_t missing, const auto& add) {
    for (std::size_t i = 0; i < edges.size(); i += 2)
      add(edges[i], edges[i + 1] - 1, std::max(missing, 1U) - 1);
    return missing == 0;
  });
}

Automaton Automaton::intersect(const Automaton& other, GrammarBudget& budget) const {
  return other.empty() ? other : product(other, true, budget);
}

Automaton Automaton::subtract(const Automaton& other, GrammarBudget& budget) const {
  return other.empty() ? *this : product(other, false, budget);
}

Automaton Automaton::product(const Automaton& other, bool other_must_accept, GrammarBudget& budget) const {
  if (empty()) return {};
  using Pair = std::pair<std::uint32_t, std::uint32_t>;
  return explore(Pair{0, 0}, budget, [&](const Pair& pair, const auto& add) {
    const auto [mine, theirs] = pair;
    budget.spend(states_[mine].edges.size());
    for (const Edge& edge : states_[mine].edges) {
      char32_t from = edge.first;
      for (const Edge& cut : theirs == dead ? std::span<const Edge>() : other.edges_from(theirs, from)) {
        if (cut.first > edge.last) break;
        if (cut.first > from && !other_must_accept) add(from, cut.first - 1, Pair{edge.target, dead});
        add(std::max(from, cut.first), std::min(edge.last, cut.last), Pair{edge.target, cut.target});
        from = cut.last + 1;
      }
      if (from <= edge.last && !other_must_accept) add(from, edge.last, Pair{edge.target, dead});
    }
    return states_[mine].accepts && (theirs != dead && other[theirs].accepts) == other_must_accept;
  });
}

std::span<const Automaton::Edge> Automaton::edges_from(std::uint32_t state, char32_t symbol) const {
  const std::vector<Edge>& edges = states_[state].edges;
  return {
      std::partition_point(edges.begin(), edges.end(), [&](const Edge& edge) { return edge.last < symbol; }),
      edges.end()};
}

std::uint32_t Automaton::next(std::uint32_t state, char32_t symbol) const {
  const std::span<const Edge> edges = edges_from(state, symbol);
  return edges.empty() || edges[0].first > symbol ? dead : edges[0].target;
}

std::uint32_t Automaton::after(std::u32string_view word) const {
  std::uint32_t state = empty() ? dead : 0;
  for (std::size_t i = 0; i < word.size() && state != dead; ++i) state = next(state, word[i]);
  return state;
}

bool Automaton::matches(std::u32string_view word) const {
  const std::uint32_t state = after(word);
  return state != dead && states_[state].accepts;
}

bool Automaton::accepts_all_from(std::uint32_t state) const {
  const std::vector<Edge>& edges = states_[state].edges;
  const std::vector<char32_t>& all = all_characters().edges();
  const auto loops = [&](std::size_t i) {
    return edges[i].target == state && edges[i].first == all[2 * i] && edges[i].last + 1 == all[2 * i + 1];
  };
  return states_[state].accepts && edges.size() == 2 && loops(0) && loops(1);
}

const CodePointSet& all_characters() {
  static const CodePointSet characters = ~CodePointSet(0xd800, 0xdfff);
  return characters;
}

std::u32string as_bytes(std::string_view text) {
  std::u32string symbols;
  for (const char byte : text) symbols += static_cast<unsigned char>(byte);
  return symbols;
}

std::u32string as_characters(std::string_view valid_utf8) {
  std::u32string symbols;
  for (std::size_t offset = 0; offset < valid_utf8.size();) symbols += utf8::next(valid_utf8, offset);
  return symbols;
}

}  // namespace pestle::text
