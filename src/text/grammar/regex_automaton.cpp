#include "text/grammar/regex_automaton.hpp"

#include <algorithm>
#include <utility>

#include "text/grammar/regex_parser.hpp"

namespace pestle::text {
namespace {

using RegexKind = RegexNode::Kind;

/// Thompson's nondeterministic automaton for a search, and the subset construction over it.
class Search {
 public:
  Search(const RegexNode& regex, GrammarBudget& budget) : budget_(budget) {
    add({.kind = RegexKind::character, .characters = &all_characters(), .next = {found}});
    const std::uint32_t match = build(regex, found);
    start_ = add({.next = {match}});
    const std::uint32_t skip =
        add({.kind = RegexKind::character, .characters = &all_characters(), .next = {start_}});
    places_[start_].next.push_back(skip);
    visits_.resize(places_.size());
  }

  Automaton determinize() {
    // Only the first state may pass a `^`, so it must differ from any other with the same places.
    using Key = std::pair<bool, Places>;
    return Automaton::explore(Key{true, follow({start_}, true, false)}, budget_,
                              [&](const Key& key, const auto& add) {
                                const auto& [at_start, places] = key;
                                const std::vector<char32_t> cuts = cuts_of(places);
                                std::map<Places, Key> followed;
                                for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
                                  if (!all_characters().contains(cuts[i])) continue;
                                  const auto [entry, is_new] = followed.try_emplace(read(places, cuts[i]));
                                  if (is_new) entry->second = {false, follow(entry->first, false, false)};
                                  if (!entry->first.empty()) add(cuts[i], cuts[i + 1] - 1, entry->second);
                                }
                                return follow(places, at_start, true) == Places{found};
                              });
  }

 private:
  using Places = std::vector<std::uint32_t>;
  struct Place {
    RegexKind kind = RegexKind::choice;
    const CodePointSet* characters = nullptr;
    Places next;
  };

  /// The place after a match, which any further text keeps.
  static constexpr std::uint32_t found = 0;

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
      default: return add({.kind = node.kind, .characters = &node.characters, .next = {next}});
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

  /// The places that wait for a character or the end, and that `pending` leads to without a character.
  Places follow(Places pending, bool at_start, bool at_end) {
    Places waiting;
    ++visit_;
    while (!pending.empty()) {
      budget_.spend(1);
      const std::uint32_t id = pending.back();
      pending.pop_back();
      if (id == found) return {found};
      if (std::exchange(visits_[id], visit_) == visit_) continue;
      const Place& place = places_[id];
      if (place.kind == RegexKind::character || (place.kind == RegexKind::text_end && !at_end)) {
        waiting.push_back(id);
      } else if (place.kind != RegexKind::text_start || at_start) {
        pending.insert(pending.end(), place.next.begin(), place.next.end());
      }
    }
    std::sort(waiting.begin(), waiting.end());
    return waiting;
  }

  /// Between two neighbouring cuts, all characters lead from `places` to the same places.
  std::vector<char32_t> cuts_of(const Places& places) {
    std::vector<char32_t> cuts = all_characters().edges();
    for (const std::uint32_t id : places) {
      const std::vector<char32_t>& edges = places_[id].characters->edges();
      budget_.spend(edges.size() / 4);
      cuts.insert(cuts.end(), edges.begin(), edges.end());
    }
    std::sort(cuts.begin(), cuts.end());
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  Places read(const Places& places, char32_t character) {
    budget_.spend(1 + places.size() / 4);
    Places next;
    for (const std::uint32_t id : places) {
      if (places_[id].characters->contains(character)) next.push_back(places_[id].next[0]);
    }
    return next;
  }

  GrammarBudget& budget_;
  std::vector<Place> places_;
  std::uint32_t start_ = 0;
  std::vector<std::uint32_t> visits_;
  std::uint32_t visit_ = 0;
};

}  // namespace

Automaton regex_automaton(std::string_view pattern, GrammarBudget& budget) {
  const ParsedRegex regex = parse_ecma_regex(pattern, budget);
  const auto compile = [&](const RegexNode& node) { return Search(node, budget).determinize(); };
  Automaton automaton = compile(regex.body);
  for (const RegexNode& node : regex.required) automaton = automaton.intersect(compile(node), budget);
  for (const RegexNode& node : regex.forbidden) automaton = automaton.subtract(compile(node), budget);
  return automaton;
}

}  // namespace pestle::text
