// Adds nodes to a graph, within a budget.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/graph.hpp"

namespace pestle::text {

class GraphBuilder {
 public:
  using Kind = GrammarNode::Kind;
  using Node = const GrammarNode*;

  GraphBuilder(Grammar::Graph& graph, GrammarBudget& budget) : graph_(graph), budget_(budget) {}

  GrammarBudget& budget() const { return budget_; }
  void need_characters(std::string_view text) { graph_.need_characters(text); }
  /// Needs those of `among` that it takes to finish from any state of `characters`.
  void need_way_to_end(const Automaton& characters, const CodePointSet& among);

  GrammarNode* add(GrammarNode node);
  /// No text completes it.
  Node nothing() const { return nothing_; }
  Node sequence(std::vector<Node> parts);
  Node choice(std::vector<Node> options);
  Node repeat(Node part, std::uint32_t least, std::uint32_t most);
  Node terminal(Kind kind, Automaton automaton, std::uint32_t most = Grammar::unbounded);

  /// Any one of `spellings`. Equal lists share a node, which the matcher then follows only once.
  Node words(const std::vector<std::string>& spellings);
  /// As `Grammar::literal`.
  Node literal(std::string_view text);
  /// Plain UTF-8 of at most `most` characters.
  Node text(Automaton characters, std::uint32_t most = Grammar::unbounded);

 private:
  Grammar::Graph& graph_;
  GrammarBudget& budget_;
  std::map<std::vector<std::string>, Node> words_;
  Node nothing_ = choice({});
};

}  // namespace pestle::text
