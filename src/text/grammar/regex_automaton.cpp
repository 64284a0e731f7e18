#include "text/grammar/regex_automaton.hpp"

#include <algorithm>
#include <compare>
#include <map>
#include <set>
#include <utility>

#include "text/grammar/regex_parser.hpp"

namespace pestle::text {
namespace {

using RegexKind = RegexNode::Kind;

/// What must follow the place of each lookahead, by whether that place is the start of the text.
using Lookaheads = std::map<std::pair<const RegexNode*, bool>, Automaton>;

/// Thompson's nondeterministic automaton for a search, and the subset construction over it.
class Search {
 public:
  Search(const RegexNode& regex, Lookaheads& lookaheads, GrammarBudget& budget)
      : lookaheads_(lookaheads), budget_(budget) {
    add({.kind = RegexKind::character, .node = &any_character(), .next = {found}});
    start_ = build(regex, found);
  }

  /// Lets a match start later than the text.
  Search& anywhere() {
    start_ = add({.next = {start_}});
    const std::uint32_t skip =
        add({.kind = RegexKind::character, .node = &any_character(), .next = {start_}});
    places_[start_].next.push_back(skip);
    return *this;
  }

  Automaton determinize(bool from_start) {
    visits_.resize(places_.size());
    // Only the first state may pass a `^`, so it must differ from any other with the same threads.
    using Key = std::pair<bool, Threads>;
    const auto expand = [&](const Key& key, const auto& add) {
      const auto& [at_start, threads] = key;
      const std::vector<char32_t> cuts = cuts_of(threads);
      std::map<Threads, Key> followed;
      for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
        if (!all_characters().contains(cuts[i])) continue;
        const auto [entry, is_new] = followed.try_emplace(read(threads, cuts[i]));
        if (is_new) entry->second = {false, follow(entry->first, false, false)};
        if (!entry->first.empty()) add(cuts[i], cuts[i + 1] - 1, entry->second);
      }
      return std::ranges::any_of(follow(threads, at_start, true), has_matched);
    };
    return Automaton::explore(Key{from_start, follow({{start_}}, from_start, false)}, budget_, expand);
  }

 private:
  struct Place {
    RegexKind kind = RegexKind::choice;
    const RegexNode* node = nullptr;
    std::vector<std::uint32_t> next;
  };

  /// One way through the expression.
  struct Thread {
    std::uint32_t place = 0;
    /// The lookaheads that it has passed and that the text has not yet settled, each in its state.
    std::vector<std::pair<const Automaton*, std::uint32_t>> watches = {};

    auto operator<=>(const Thread&) const = default;
  };
  using Threads = std::vector<Thread>;

  /// The place after a match, which any further text keeps.
  static constexpr std::uint32_t found = 0;

  static const RegexNode& any_character() {
    static const RegexNode node{.kind = RegexKind::character, .characters = all_characters()};
    return node;
  }

  static bool has_matched(const Thread& thread) {
    const auto accepts = [](const auto& watch) { return (*watch.first)[watch.second].accepts; };
    return thread.place == found && std::ranges::all_of(thread.watches, accepts);
  }

  /// Returns whether the lookahead can still hold.
  static bool watch(Thread& thread, const Automaton& automaton, std::uint32_t state) {
    if (state == Automaton::dead) return false;
    const std::pair entry(&automaton, state);
    const auto place = std::ranges::lower_bound(thread.watches, entry);
    if (!automaton.accepts_all_from(state) && (place == thread.watches.end() || *place != entry))
      thread.watches.insert(place, entry);
    return true;
  }

  std::uint32_t add(Place place) {
    budget_.spend(4);
    places_.push_back(std::move(place));
    return places_.size() - 1;
  }

  /// The place from which `node` leads to `next`.
  std::uint32_t build(const RegexNode& node, std::uint32_t next) {
    budget_.spend(1);
    switch (node.kind) {
      case RegexKind::sequence:
        for (std::size_t i = node.children.size(); i-- > 0;) next = build(node.children[i], next);
        return next;
      case RegexKind::choice: {
        Place fork;
        for (const RegexNode& child : node.children) fork.next.push_back(build(child, next));
        return add(std::move(fork));
      }
      case RegexKind::repeat: return build_repeat(node, next);
      default: return add({.kind = node.kind, .node = &node, .next = {next}});
    }
  }

  std::uint32_t build_repeat(const RegexNode& node, std::uint32_t next) {
    const RegexNode& body = node.children[0];
    std::uint32_t first = next;
    if (node.most == RegexNode::unbounded) {
      first = add({.next = {next}});
      const std::uint32_t again = build(body, first);
      places_[first].next.push_back(again);
    } else {
      for (std::uint32_t i = node.least; i < node.most; ++i)
        first = add({.next = {build(body, first), next}});
    }
    for (std::uint32_t i = 0; i < node.least; ++i) first = build(body, first);
    return first;
  }

  const Automaton& rest_after(const RegexNode& lookahead, bool at_start) {
    const std::pair key(&lookahead, at_start);
    if (const auto known = lookaheads_.find(key); known != lookaheads_.end()) return known->second;
    Automaton rest = Search(lookahead.children[0], lookaheads_, budget_).determinize(at_start);
    if (lookahead.kind == RegexKind::negative_lookahead) rest = rest.complement(budget_);
    return lookaheads_[key] = std::move(rest);
  }

  /// The threads that wait for a character or the end, and that `pending` leads to without a character.
  Threads follow(Threads pending, bool at_start, bool at_end) {
    Threads waiting;
    std::set<Thread> visited;
    ++visit_;
    while (!pending.empty()) {
      Thread thread = std::move(pending.back());
      pending.pop_back();
      budget_.spend(1 + thread.watches.size());
      if (thread == Thread{found}) return {thread};
      const bool is_new = thread.watches.empty() ? std::exchange(visits_[thread.place], visit_) != visit_
                                                 : visited.insert(thread).second;
      if (!is_new) continue;
      const Place& place = places_[thread.place];
      if (place.kind == RegexKind::character || (place.kind == RegexKind::text_end && !at_end)) {
        waiting.push_back(std::move(thread));
      } else if (passes(place, thread, at_start)) {
        for (const std::uint32_t next : place.next) pending.push_back({next, thread.watches});
      }
    }
    std::sort(waiting.begin(), waiting.end());
    return waiting;
  }

  bool passes(const Place& place, Thread& thread, bool at_start) {
    if (place.kind != RegexKind::lookahead && place.kind != RegexKind::negative_lookahead)
      return place.kind != RegexKind::text_start || at_start;
    const Automaton& rest = rest_after(*place.node, at_start);
    return watch(thread, rest, rest.after({}));
  }

  /// Between two neighbouring cuts, all characters lead from `threads` to the same threads.
  std::vector<char32_t> cuts_of(const Threads& threads) {
    std::vector<char32_t> cuts = all_characters().edges();
    for (const auto& [place, watches] : threads) {
      const std::size_t before = cuts.size();
      const std::vector<char32_t>& edges = places_[place].node->characters.edges();
      cuts.insert(cuts.end(), edges.begin(), edges.end());
      for (const auto& [automaton, state] : watches) {
        for (const Automaton::Edge& edge : (*automaton)[state].edges)
          cuts.insert(cuts.end(), {edge.first, static_cast<char32_t>(edge.last + 1)});
      }
      budget_.spend((cuts.size() - before) / 4);
    }
    std::sort(cuts.begin(), cuts.end());
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  Threads read(const Threads& threads, char32_t character) {
    budget_.spend(1 + threads.size() / 4);
    Threads next;
    for (const auto& [place, watches] : threads) {
      if (!places_[place].node->characters.contains(character)) continue;
      Thread moved{places_[place].next[0]};
      const auto goes_on = [&](const auto& old) {
        budget_.spend(1);
        return watch(moved, *old.first, old.first->next(old.second, character));
      };
      if (std::ranges::all_of(watches, goes_on)) next.push_back(std::move(moved));
    }
    return next;
  }

  Lookaheads& lookaheads_;
  GrammarBudget& budget_;
  std::vector<Place> places_;
  std::uint32_t start_ = 0;
  std::vector<std::uint32_t> visits_;
  std::uint32_t visit_ = 0;
};

Automaton texts_with_match(const RegexNode& regex, GrammarBudget& budget) {
  Lookaheads lookaheads;
  return Search(regex, lookaheads, budget).anywhere().determinize(true);
}

}  // namespace

Automaton regex_automaton(std::string_view pattern, GrammarBudget& budget, Width width) {
  return texts_with_match(parse_ecma_regex(pattern, width, budget), budget);
}

Automaton whole_match_automaton(std::string_view pattern, GrammarBudget& budget) {
  return texts_with_match({.children = {{.kind = RegexKind::text_start},
                                        parse_python_regex(pattern, budget),
                                        {.kind = RegexKind::text_end}}},
                          budget);
}

Automaton texts_holding(std::string_view part, GrammarBudget& budget) {
  RegexNode regex;
  for (const char32_t character : as_characters(part))
    regex.children.push_back({.kind = RegexKind::character, .characters = CodePointSet(character)});
  return texts_with_match(regex, budget);
}

}  // namespace pestle::text
