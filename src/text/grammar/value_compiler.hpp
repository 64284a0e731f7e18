// Builds every way to write a value, and leaves it to the graph to drop those that cannot be completed.
#pragma once

#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "text/grammar/graph_builder.hpp"
#include "text/grammar/negations.hpp"
#include "text/grammar/scalar_writer.hpp"
#include "text/grammar/schema_compiler.hpp"

namespace pestle::text {

class ValueCompiler : public GraphBuilder {
 public:
  ValueCompiler(Grammar::Graph& graph, SchemaOptions options, GrammarBudget& budget);

  bool is_loose() const { return options_.is_loose; }
  bool has_negated() const { return !negations_.empty(); }
  ScalarWriter& scalars() { return scalars_; }
  Negations& negations() { return negations_; }

  std::vector<Shape> shapes(const Conjunction& schemas);
  /// A choice. Its ways are built by `finish`, so it may come to hold itself.
  Node value(const Conjunction& schemas);
  std::vector<Node> ways_of(const Shape& shape);
  void finish();

  /// From one to `count.most` of `element`, and `close`.
  Node list(Node element, CountRange count, Node close);
  /// What follows an element: a comma and `more`, or `close`.
  Node after(Node more, Node close);

 private:
  std::vector<Conjunction> alternatives(const Conjunction& schemas);
  Node way_of(const Shape& shape, unsigned type);

  SchemaOptions options_;
  ScalarWriter scalars_;
  Negations negations_;
  // Equal parts share a node, so that the matcher follows them once however many alternatives are open.
  std::map<Conjunction, Node> by_schemas_;
  std::map<std::vector<Conjunction>, Node> by_alternatives_;
  std::map<Conjunction, GrammarNode*> alternatives_;
  std::deque<std::pair<const Conjunction*, GrammarNode*>> unbuilt_;
};

}  // namespace pestle::text
