#include "text/grammar/matcher.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "text/tokenizer/hash.hpp"

namespace pestle::text {
namespace {

using Item = Matcher::Item;
using Kind = GrammarNode::Kind;

bool read_byte(Item& item, std::uint8_t byte) {
  const Automaton& automaton = *item.terminal->automaton;
  if (item.terminal->kind == Kind::string) return item.cursor.read(automaton, byte);
  if (item.terminal->kind == Kind::text) return item.cursor.read_plain(automaton, byte);
  item.cursor.state = automaton.next(item.cursor.state, byte);
  return item.cursor.state != Automaton::dead;
}

bool read_special(Item& item, std::string_view spelling) {
  const GrammarNode& terminal = *item.terminal;
  if (terminal.kind == Kind::free_text) {
    // One that is no trigger adds no text, so it does not even break a trigger that is half written.
    if (!terminal.triggers.contains(spelling)) return true;
    item.cursor.state = 0;
  } else if (terminal.kind != Kind::literal) {
    return false;
  }
  return std::all_of(spelling.begin(), spelling.end(), [&](char byte) { return read_byte(item, byte); });
}

bool can_end(const Item& item) {
  if (item.terminal->kind == Kind::string) return item.cursor.phase == StringCursor::Phase::closed;
  return item.cursor.missing == 0 && (*item.terminal->automaton)[item.cursor.state].accepts;
}

bool can_go_on(const Item& item) {
  const Automaton& automaton = *item.terminal->automaton;
  switch (item.terminal->kind) {
    case Kind::string: return !can_end(item);
    case Kind::text: return item.cursor.missing > 0 || item.cursor.can_take(automaton, 0, code_point_limit);
    default: return !automaton[item.cursor.state].edges.empty();
  }
}

/// Sorts the items, and makes one of those that differ only in what follows.
void merge_items(std::vector<Item>& items, Stacks& stacks, std::size_t& work_left) {
  if (items.size() < 2) return;
  std::sort(items.begin(), items.end());
  std::size_t merged = 0;
  for (std::size_t begin = 0, end = 0; begin < items.size(); begin = end) {
    Item item = items[begin];
    while (end < items.size() && items[end].terminal == item.terminal && items[end].cursor == item.cursor)
      ++end;
    if (end - begin > 1) {
      std::vector<Stacks::Id> rests;
      for (std::size_t i = begin; i < end; ++i) rests.push_back(items[i].rest);
      item.rest = stacks.unite(std::move(rests), work_left);
    }
    items[merged++] = item;
  }
  items.resize(merged);
}

}  // namespace

std::size_t Matcher::Hash::operator()(const Position& position) const {
  std::uint64_t hash = position.is_complete ? 1 : 0;
  for (const auto& [terminal, cursor, rest] : position.items) {
    hash = mix(hash + reinterpret_cast<std::uintptr_t>(terminal) + (std::uint64_t{rest} << 40));
    hash =
        mix(hash + cursor.state + (std::uint64_t{cursor.room} << 20) + (std::uint64_t{cursor.first} << 40) +
            (static_cast<std::uint64_t>(cursor.phase) << 60) + cursor.last + cursor.high);
  }
  return hash;
}

Matcher::Matcher() { state_of({}); }

Matcher::State Matcher::start(const GrammarNode& root) {
  enter(&root, 0, stacks_.push({}));
  return finish_building();
}

Matcher::State Matcher::find_next(State state, std::uint8_t byte) {
  work(1 + position(state).items.size() / 4);
  for (Item item : position(state).items) {
    if (read_byte(item, byte)) keep(item);
  }
  const State next = finish_building();
  return transitions_[std::size_t{state} * 256 + byte] = next;
}

Matcher::State Matcher::next_special(State state, std::string_view spelling) {
  for (Item item : position(state).items) {
    if (read_special(item, spelling)) keep(item);
  }
  return finish_building();
}

bool Matcher::allows_special(State state, std::string_view spelling) const {
  const std::vector<Item>& items = position(state).items;
  return std::any_of(items.begin(), items.end(), [&](Item item) { return read_special(item, spelling); });
}

void Matcher::keep(const Item& item) {
  work(1);
  if (can_go_on(item)) building_.items.push_back(item);
  if (!can_end(item)) return;
  if (item.terminal->sequels.empty()) {
    resume(item.rest);
  } else {
    enter(item.terminal->sequels.at(item.cursor.state), 0, item.rest);
  }
}

void Matcher::resume(Stacks::Id rest) {
  for (const Stacks::Frame& frame : stacks_.tops(rest)) enter(frame.node, frame.done, frame.below);
}

void Matcher::enter(const GrammarNode* node, std::uint32_t done, Stacks::Id rest) {
  if (node == nullptr) {
    building_.is_complete = true;
  } else if (node->is_terminal()) {
    using Phase = StringCursor::Phase;
    const Phase phase = node->kind == Kind::text ? Phase::between_characters : Phase::unopened;
    keep({node, {.room = node->most, .phase = phase}, rest});
  } else {
    work(4);
    pending_[{node->kind, node, done}].push_back(rest);
  }
}

void Matcher::expand(const GrammarNode& node, std::uint32_t done, Stacks::Id rest) {
  if (node.kind == Kind::choice) {
    for (const GrammarNode* child : node.children) enter(child, 0, rest);
  } else if (node.kind == Kind::repeat) {
    if (done >= node.least) resume(rest);
    // Past the count that matters, each repetition is the same state.
    const std::uint32_t next = node.most == Grammar::unbounded ? std::min(done + 1, node.least) : done + 1;
    if (done < node.most) enter(node.children[0], 0, stacks_.push({&node, next, rest}));
  } else if (node.kind == Kind::distinct) {
    expand_distinct(node, done, rest);
  } else if (node.children.empty()) {
    resume(rest);
  } else {
    const bool is_last = done + 1 == node.children.size();
    enter(node.children[done], 0, is_last ? rest : stacks_.push({&node, done + 1, rest}));
  }
}

void Matcher::expand_distinct(const GrammarNode& node, std::uint32_t done, Stacks::Id rest) {
  // The options are opened only after the separator, since many tokens of one mask may each end an option.
  constexpr std::uint32_t separated = Picks::id_limit;
  const Picks::Id list = done & ~separated;
  const auto taken = picks_.options_in(list);
  const auto options = static_cast<std::uint32_t>(node.children.size() - 1);
  if (done == list && taken.count() >= node.least) resume(rest);
  if (taken.count() >= std::min(node.most, options)) return;
  if (done == list && list != Picks::none) {
    enter(node.children[0], 0, stacks_.push({&node, list | separated, rest}));
    return;
  }
  for (std::uint32_t option = 0; option < options; ++option) {
    if (!taken[option])
      enter(node.children[option + 1], 0, stacks_.push({&node, picks_.with(list, option), rest}));
  }
}

Matcher::State Matcher::finish_building() {
  std::set<Stacks::Frame> expanded;
  while (!pending_.empty()) {
    auto entry = pending_.extract(pending_.begin());
    const auto [kind, node, done] = entry.key();
    const Stacks::Id rest = stacks_.unite(std::move(entry.mapped()), work_left_);
    // Only repeating what may be empty goes round in a circle.
    if (kind != Kind::repeat || expanded.insert({node, done, rest}).second) expand(*node, done, rest);
  }
  if (building_.items.empty() && !building_.is_complete) return dead;
  merge_items(building_.items, stacks_, work_left_);
  const State state = state_of(building_);
  building_.items.clear();
  building_.is_complete = false;
  return state;
}

Matcher::State Matcher::state_of(const Position& position) {
  const auto [entry, is_new] = states_.try_emplace(position, positions_.size());
  if (!is_new) return entry->second;
  positions_.push_back(&entry->first);
  transitions_.resize(transitions_.size() + 256, dead);
  bytes_ += 256 * sizeof(State) + position.items.size() * sizeof(Item);
  work(16);

  // Most bytes are refused at a glance.
  State* const row = &transitions_[transitions_.size() - 256];
  for (const auto& [terminal, cursor, rest] : position.items) {
    if (terminal->kind != Kind::string) {
      const char32_t last_byte = terminal->kind == Kind::text ? 0x7f : 0xff;
      for (const Automaton::Edge& edge : (*terminal->automaton)[cursor.state].edges) {
        if (edge.first > last_byte) break;
        std::fill(row + edge.first, row + std::min(edge.last, last_byte) + 1, unknown);
      }
      std::fill(row + last_byte + 1, row + 256, unknown);
    } else if (cursor.phase == StringCursor::Phase::unopened) {
      row['"'] = unknown;
    } else {
      std::fill(row + ' ', row + 256, unknown);
    }
  }
  return entry->second;
}

void Matcher::keep_only(std::span<State* const> states) {
  std::map<State, Position> kept;
  for (const State* state : states) kept.try_emplace(*state, position(*state));
  std::vector<Stacks::Id> rests;
  for (const auto& [state, place] : kept) {
    for (const Item& item : place.items) rests.push_back(item.rest);
  }
  Matcher fresh;
  fresh.stacks_ = std::move(stacks_);
  fresh.picks_ = std::move(picks_);
  fresh.stacks_.keep_only(rests);
  *this = std::move(fresh);

  std::map<State, State> names;
  auto rest = rests.begin();
  for (auto& [state, place] : kept) {
    for (Item& item : place.items) item.rest = *rest++;
    names[state] = state_of(place);
  }
  for (State* state : states) *state = names.at(*state);
}

}  // namespace pestle::text
