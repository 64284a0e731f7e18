#include "text/grammar/free_text.hpp"

#include <map>
#include <string_view>

namespace pestle::text {
namespace {

/// The longest end of `text` that is a trigger, or else all of it.
std::string_view cut_to_trigger(std::string_view text, const Triggers& triggers) {
  for (std::string_view end = text; !end.empty(); end.remove_prefix(1)) {
    if (triggers.contains(end)) return end;
  }
  return text;
}

/// A state is the longest end of the text that starts a trigger, as in Aho and Corasick's search.
Automaton watch(const Triggers& triggers, bool accepts_triggers, GrammarBudget& budget) {
  std::map<std::string_view, std::set<unsigned char>> followers;
  for (const std::string_view trigger : triggers) {
    if (trigger.empty()) reject_argument("a grammar's trigger cannot be empty");
    budget.spend(trigger.size() * trigger.size() / 16);
    for (std::size_t i = 0; i < trigger.size(); ++i) followers[trigger.substr(0, i)].insert(trigger[i]);
  }
  return Automaton::explore(std::string(), budget, [&](const std::string& tail, const auto& add) {
    if (triggers.contains(tail)) return accepts_triggers;
    std::map<char32_t, std::string> longer;
    for (std::size_t start = 0; start <= tail.size(); ++start) {
      const auto found = followers.find(std::string_view(tail).substr(start));
      if (found == followers.end()) continue;
      for (const unsigned char byte : found->second)
        longer.try_emplace(byte, tail.substr(start) + static_cast<char>(byte));
    }
    char32_t from = 0;
    for (const auto& [byte, next] : longer) {
      if (byte > from) add(from, byte - 1, std::string());
      add(byte, byte, std::string(cut_to_trigger(next, triggers)));
      from = byte + 1;
    }
    if (from <= 0xff) add(from, 0xff, std::string());
    return !accepts_triggers;
  });
}

}  // namespace

Automaton text_through_automaton(const Triggers& triggers, GrammarBudget& budget) {
  return watch(triggers, true, budget);
}

Automaton text_without_automaton(const Triggers& triggers, GrammarBudget& budget) {
  return watch(triggers, false, budget);
}

}  // namespace pestle::text
