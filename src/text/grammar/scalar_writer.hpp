// The nodes for scalars, keys and punctuation, which are all that notations differ in.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "text/grammar/graph_builder.hpp"
#include "text/grammar/shape.hpp"

namespace pestle::text {

/// Equal parts share a node, so that the matcher follows them once however many alternatives are open.
class ScalarWriter {
 public:
  using Node = GraphBuilder::Node;

  ScalarWriter(GraphBuilder& nodes, Notation notation);

  Notation notation() const { return notation_; }
  Node comma() const { return comma_; }
  Node colon() const { return colon_; }

  Node one_of(const Scalars& scalars);
  Node number(const NumberRules& rules, bool integers_only);
  Node string(const StringRules& rules);
  /// The characters of a string of `shape` as they are, never with `banned` among them.
  Node raw_string(const Shape& shape, std::string_view banned);

  Node key(const std::string& name);
  Node any_key(const StringRules& rules);
  /// Any of `names`, which stands in for all of `rules` but the greatest length.
  Node key(const StringRules& rules, Automaton names);

 private:
  Node quoted(const StringRules& rules, Automaton characters);
  Node raw(const StringRules& rules, std::string_view banned);
  Node delimited(Node text) { return nodes_.sequence({delimiter_, text, delimiter_}); }

  GraphBuilder& nodes_;
  Notation notation_;
  Node comma_;
  Node colon_;
  /// Null where strings are in quotes.
  Node delimiter_;
  std::map<std::pair<NumberRules, bool>, Node> numbers_;
  std::map<StringRules, Node> strings_;
};

}  // namespace pestle::text
