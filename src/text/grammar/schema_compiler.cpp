#include "text/grammar/schema_compiler.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/grammar/alternatives.hpp"
#include "text/grammar/value_compiler.hpp"

namespace pestle::text {
namespace {

using SharedGraph = std::shared_ptr<const Grammar::Graph>;

[[noreturn]] void reject_as_empty(const ValueCompiler& compiler) {
  reject_argument("no value satisfies the schema{}",
                  compiler.has_negated() ? ", of those that can be written" : "");
}

SharedGraph value_graph(const Json& document, SchemaOptions options, GrammarBudget& budget) {
  const std::deque<Schema> schemas = read_schemas(document, options.is_loose, budget);
  auto graph = std::make_shared<Grammar::Graph>();
  ValueCompiler compiler(*graph, options, budget);
  graph->root = at_path("#", [&] { return compiler.value({&schemas.front()}); });
  if (options.notation != Notation::gemma)
    graph->root = compiler.sequence({compiler.words({"", " "}), graph->root});
  compiler.finish();
  if (!graph->remove_dead_ends()) reject_as_empty(compiler);
  return graph;
}

/// The one object that `root` describes, if its properties can be written apart.
std::optional<ObjectRules> plain_object(const Schema& root, ValueCompiler& compiler) {
  std::vector<Shape> shapes =
      compiler.is_loose() ? wide_shapes_of({&root}, compiler.budget()) : compiler.shapes({&root});
  std::erase_if(shapes, [](const Shape& shape) { return (shape.types & json_type::object) == 0; });
  if (shapes.size() != 1) return std::nullopt;
  ObjectRules& rules = shapes[0].object;
  rules.declare_mentioned();
  const bool is_open =
      (rules.wants_others() && !compiler.shapes(rules.other({})).empty()) || !rules.patterns().empty();
  const bool are_tied = !rules.names.empty() || !rules.exclusions.empty() ||
                        rules.count.least > rules.required.size() || rules.count.most < rules.order.size();
  if ((is_open && rules.order.empty()) || (are_tied && !compiler.is_loose())) return std::nullopt;
  return std::move(rules);
}

/// Each is a choice, and so has no children once it is found to be a dead end.
struct MemberNodes {
  const GrammarNode* value = nullptr;
  const GrammarNode* raw_string = nullptr;
  const GrammarNode* other = nullptr;
};

MemberNodes member_nodes(const Conjunction& schemas, std::string_view banned, ValueCompiler& compiler) {
  std::vector<const GrammarNode*> strings;
  std::vector<const GrammarNode*> others;
  for (Shape& shape : compiler.shapes(schemas)) {
    shape.types = shape.written_types();
    const auto raw = [&](const Shape& of) { return compiler.scalars().raw_string(of, banned); };
    strings.push_back(or_if_loose(
        compiler.is_loose(), compiler.budget(), [&] { return raw(shape); }, [&] { return raw({}); }));
    shape.narrow({.types = json_type::any & ~json_type::string}, Width::narrow, compiler.budget());
    others.push_back(compiler.choice(compiler.ways_of(shape)));
  }
  return {compiler.value(schemas), compiler.choice(std::move(strings)), compiler.choice(std::move(others))};
}

std::optional<std::vector<MemberGraphs>> member_graphs(const Json& document, SchemaOptions options,
                                                       std::string_view banned, GrammarBudget& budget) {
  const std::deque<Schema> schemas = read_schemas(document, options.is_loose, budget);
  auto graph = std::make_shared<Grammar::Graph>();
  ValueCompiler compiler(*graph, options, budget);
  const std::optional<ObjectRules> rules =
      at_path("#", [&] { return plain_object(schemas.front(), compiler); });
  if (!rules) return std::nullopt;
  std::vector<MemberNodes> nodes;
  for (const std::string& name : rules->order) {
    const Conjunction value = rules->property(name, Width::narrow, budget);
    nodes.push_back(at_path(path_of(value), [&] { return member_nodes(value, banned, compiler); }));
  }
  compiler.finish();
  graph->root = compiler.nothing();
  graph->remove_dead_ends();

  const auto graph_of = [&](const GrammarNode* root) -> SharedGraph {
    if (root->children.empty()) return nullptr;
    budget.spend(graph->alphabet.size());
    return std::make_shared<Grammar::Graph>(
        Grammar::Graph{.root = root, .parts = {graph}, .alphabet = graph->alphabet});
  };
  std::vector<MemberGraphs> members;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::string& name = rules->order[i];
    MemberGraphs member{name, rules->required.contains(name), graph_of(nodes[i].value),
                        graph_of(nodes[i].raw_string), !nodes[i].other->children.empty()};
    if (!member.value && member.is_required) reject_as_empty(compiler);
    if (member.value) members.push_back(std::move(member));
  }
  return members;
}

/// A loose schema that leaves nothing to write, or takes too much work, is tried without what it rules out.
/// If there is still nothing to write, it is given up.
template <class Compile, class GiveUp>
auto as_strictly_as_possible(SchemaOptions options, GrammarBudget& budget, const Compile& compile,
                             const GiveUp& give_up) {
  if (!options.is_loose) return compile(options);
  const auto with_negations = [&] {
    const GrammarBudget::Reserve reserve(budget);
    return compile(options);
  };
  const auto without_negations = [&] { return compile({options.notation, true, false}); };
  return or_if_loose(true, budget, with_negations,
                     [&] { return or_if_loose(true, budget, without_negations, give_up); });
}

}  // namespace

SharedGraph compile_schema(const Json& document, SchemaOptions options, GrammarBudget& budget) {
  return as_strictly_as_possible(
      options, budget, [&](SchemaOptions tried) { return value_graph(document, tried, budget); },
      [&] { return value_graph(true, options, budget); });
}

std::optional<std::vector<MemberGraphs>> compile_members(const Json& document, SchemaOptions options,
                                                         std::string_view banned, GrammarBudget& budget) {
  return as_strictly_as_possible(
      options, budget, [&](SchemaOptions tried) { return member_graphs(document, tried, banned, budget); },
      [] { return std::nullopt; });
}

}  // namespace pestle::text
