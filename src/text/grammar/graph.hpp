// What a grammar is made of.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/free_text.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle::text {

/// Of a `distinct` node.
inline constexpr std::uint32_t max_distinct_options = 1024;

/// Nodes may form cycles, but none leads back to itself before a byte is read.
struct GrammarNode {
  enum class Kind : std::uint8_t {
    sequence,
    repeat,
    /// The children after the first, each at most once and in any order, with the first between them.
    distinct,
    choice,
    // The rest are terminals, and have an automaton.
    bytes,
    /// Bytes that special tokens may write too.
    literal,
    free_text,
    /// A JSON string, whose characters the automaton reads once they are unescaped.
    string,
    /// Plain UTF-8, whose characters the automaton reads.
    text,
  };

  Kind kind = Kind::choice;
  std::vector<const GrammarNode*> children;
  /// Repetitions, or for `most` the characters of a string or a text.
  std::uint32_t least = 0;
  std::uint32_t most = Grammar::unbounded;
  std::shared_ptr<const Automaton> automaton;
  /// Free text cannot go on past any of these.
  Triggers triggers;
  /// What must follow a trigger, by the state that it leads to.
  std::map<std::uint32_t, const GrammarNode*> sequels;

  bool is_terminal() const { return kind >= Kind::bytes; }
};

struct Grammar::Graph {
  GrammarNode* add(GrammarNode node) { return &nodes.emplace_back(std::move(node)); }
  void need_characters(std::string_view text);

  /// Removes the ways that no text completes, and says whether any is left. For a graph without `parts`.
  bool remove_dead_ends();

  const GrammarNode* root = nullptr;
  std::deque<GrammarNode> nodes;
  /// They own the other nodes that these refer to.
  std::vector<std::shared_ptr<const Graph>> parts;
  /// Whatever has been written, these characters are enough to complete it.
  std::set<char32_t> alphabet;
};

}  // namespace pestle::text
