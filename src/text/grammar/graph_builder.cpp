#include "text/grammar/graph_builder.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

namespace pestle::text {
namespace {

/// One that brings the end nearer, and of those one that a vocabulary is likely to have.
std::optional<char32_t> character_towards_end(const Automaton& characters, const Automaton::State& state) {
  std::optional<char32_t> best;
  for (const Automaton::Edge& edge : state.edges) {
    if (characters[edge.target].distance >= state.distance) continue;
    if (!best || *best <= ' ') best = std::clamp(U'a', edge.first, edge.last);
  }
  return best;
}

}  // namespace

void GraphBuilder::need_way_to_end(const Automaton& characters, const CodePointSet& among) {
  for (std::uint32_t state = 0; state < characters.size(); ++state) {
    const std::optional<char32_t> needed = character_towards_end(characters, characters[state]);
    if (needed && among.contains(*needed)) graph_.alphabet.insert(*needed);
  }
}

GrammarNode* GraphBuilder::add(GrammarNode node) {
  budget_.spend(8 + node.children.size());
  return graph_.add(std::move(node));
}

GraphBuilder::Node GraphBuilder::sequence(std::vector<Node> parts) {
  return add({.kind = Kind::sequence, .children = std::move(parts)});
}

GraphBuilder::Node GraphBuilder::choice(std::vector<Node> options) {
  return add({.kind = Kind::choice, .children = std::move(options)});
}

GraphBuilder::Node GraphBuilder::repeat(Node part, std::uint32_t least, std::uint32_t most) {
  return add({.kind = Kind::repeat, .children = {part}, .least = least, .most = most});
}

GraphBuilder::Node GraphBuilder::terminal(Kind kind, Automaton automaton, std::uint32_t most) {
  return add(
      {.kind = kind, .most = most, .automaton = std::make_shared<const Automaton>(std::move(automaton))});
}

GraphBuilder::Node GraphBuilder::words(const std::vector<std::string>& spellings) {
  Node& node = words_[spellings];
  if (node != nullptr) return node;
  std::vector<std::u32string> all;
  for (const std::string& spelling : spellings) {
    need_characters(spelling);
    all.push_back(as_bytes(spelling));
  }
  return node = terminal(Kind::bytes, Automaton::of_words(std::move(all), budget_));
}

GraphBuilder::Node GraphBuilder::literal(std::string_view text) {
  need_characters(text);
  return terminal(Kind::literal, Automaton::of_words({as_bytes(text)}, budget_));
}

GraphBuilder::Node GraphBuilder::text(Automaton characters, std::uint32_t most) {
  need_way_to_end(characters, all_characters());
  return terminal(Kind::text, std::move(characters), most);
}

}  // namespace pestle::text
