#include "text/grammar/schema_compiler.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/grammar/alternatives.hpp"
#include "text/grammar/scalar_writer.hpp"

namespace pestle::text {
namespace {

using Node = const GrammarNode*;

std::uint32_t reduced(std::uint32_t count, std::size_t by) {
  return count == Grammar::unbounded ? count : count - std::min<std::size_t>(count, by);
}

/// Builds every way to write a value, and leaves it to the graph to drop those that cannot be completed.
class Compiler : public GraphBuilder {
 public:
  Compiler(Grammar::Graph& graph, SchemaOptions options, GrammarBudget& budget)
      : GraphBuilder(graph, budget),
        is_loose_(options.is_loose),
        budget_(budget),
        scalars_(*this, options.notation) {}

  ScalarWriter& scalars() { return scalars_; }

  void finish() {
    for (; !unbuilt_.empty(); unbuilt_.pop_front()) {
      const Conjunction& alternative = *unbuilt_.front().first;
      at_path(alternative.empty() ? "#" : alternative.back()->path,
              [&] { unbuilt_.front().second->children = ways_of(merge_shapes(alternative, budget_)); });
    }
  }

  /// Its ways are built later, so it may come to hold itself.
  Node value(const Conjunction& schemas) {
    const std::vector<Conjunction> alternatives = alternatives_of(schemas, budget_);
    Node& node = values_[alternatives];
    if (node != nullptr) return node;
    std::vector<Node> options;
    for (const Conjunction& alternative : alternatives) {
      const auto [entry, is_new] = alternatives_.try_emplace(alternative);
      if (is_new) unbuilt_.emplace_back(&entry->first, entry->second = add({}));
      options.push_back(entry->second);
    }
    return node = choice(std::move(options));
  }

  std::vector<Node> ways_of(const Shape& shape) {
    if (shape.scalars) return {scalars_.one_of(*shape.scalars)};
    // Whoever lists properties and no type means an object.
    const unsigned types =
        shape.types == json_type::any && shape.object.lists_properties ? json_type::object : shape.types;
    const auto may_be = [&](unsigned type) { return (types & type) != 0; };
    std::vector<Node> ways;
    if (may_be(json_type::null)) ways.push_back(scalars_.one_of({{"null", {}}}));
    if (may_be(json_type::boolean))
      ways.push_back(scalars_.one_of({{"true", {json_type::boolean}}, {"false", {json_type::boolean}}}));
    if (may_be(json_type::number))
      ways.push_back(scalars_.number(shape.number, !may_be(json_type::fraction)));
    if (may_be(json_type::string)) ways.push_back(scalars_.string(shape.string));
    if (may_be(json_type::array)) ways.push_back(array(shape.array));
    if (may_be(json_type::object)) ways.push_back(object(shape.object));
    return ways;
  }

 private:
  /// From one to `count.most` of `element`, and `close`.
  Node list(Node element, CountRange count, Node close) {
    if (count.most == 0) return nothing_;
    const Node more = repeat(sequence({comma_, element}), reduced(count.least, 1), reduced(count.most, 1));
    return sequence({element, more, close});
  }

  /// What follows an element: a comma and `more`, or `close` if that is not `nothing_`.
  Node after(Node more, Node close) { return choice({sequence({comma_, more}), close}); }

  Node array(const ArrayRules& rules) {
    const auto [least, most] = rules.count;
    if (least > most) return nothing_;
    const Node close = words({"]"});
    const std::size_t listed = std::min<std::size_t>(rules.prefix.size(), most);
    Node items = list(value(rules.rest), {reduced(least, listed), reduced(most, listed)}, close);
    for (std::size_t i = listed; i-- > 0;)
      items = sequence({value(rules.prefix[i]), after(items, i + 1 >= least ? close : nothing_)});
    return sequence({words({"["}), choice({items, least == 0 ? close : nothing_})});
  }

  /// Properties come in the order declared, and any others after them.
  Node object(ObjectRules rules) {
    const std::vector<Shape> names = shapes_of(rules.names, budget_);
    for (const std::string& name : rules.required) rules.declare(name);
    const bool is_open =
        (!rules.lists_properties || rules.mentions_others || rules.count.least > rules.order.size()) &&
        !shapes_of(rules.others, budget_).empty();
    const Node other_key = is_open ? for_keywords("'properties' with 'additionalProperties'",
                                                  [&] { return other_keys(names, rules); })
                                   : nothing_;

    const auto [least, most] = is_loose_ ? CountRange() : rules.count;
    if (std::max<std::size_t>(least, rules.required.size()) > most) return nothing_;
    if (least > std::max<std::size_t>(rules.required.size(), 1))
      reject_argument("'minProperties' cannot be enforced above 1 and the number of required properties");
    if (most < rules.order.size())
      reject_argument("'maxProperties' cannot be enforced below the number of declared properties");

    const Node close = words({"}"});
    Node members = !is_open ? nothing_
                            : list(sequence({other_key, colon_, value(rules.others)}),
                                   {0, reduced(most, rules.order.size())}, close);
    Node early_close = close;
    for (std::size_t i = rules.order.size(); i-- > 0;) {
      const std::string& name = rules.order[i];
      const auto admits = [&](const Shape& shape) { return shape.admits_string(name, budget_); };
      const Node key = std::any_of(names.begin(), names.end(), admits) ? scalars_.key(name) : nothing_;
      const Node written = sequence({key, colon_, value(rules.property(name)), after(members, early_close)});
      const bool is_required = rules.required.contains(name);
      members = is_required ? written : choice({written, members});
      if (is_required) early_close = nothing_;
    }
    return sequence({words({"{"}), choice({members, least == 0 ? early_close : nothing_})});
  }

  /// The keys that are not declared. Those that `names` lists are declared instead, so that none comes twice.
  Node other_keys(const std::vector<Shape>& names, ObjectRules& rules) {
    for (const Shape& shape : names) {
      if (!shape.scalars) continue;
      for (const auto& [spelling, scalar] : *shape.scalars) {
        if (scalar.type == json_type::string) rules.declare(scalar.string);
      }
    }
    std::vector<std::u32string> spellings;
    spellings.reserve(rules.order.size());
    for (const std::string& name : rules.order) spellings.push_back(as_characters(name));
    const Automaton declared = Automaton::of_words(std::move(spellings), budget_);
    std::vector<Node> keys;
    for (const Shape& shape : names) {
      if (shape.scalars || (shape.types & json_type::string) == 0) continue;
      const StringRules& key = shape.string;
      keys.push_back(scalars_.key(key, key.automaton(budget_).subtract(declared, budget_)));
    }
    return choice(std::move(keys));
  }

  bool is_loose_;
  GrammarBudget& budget_;
  ScalarWriter scalars_;
  std::map<std::vector<Conjunction>, Node> values_;
  std::map<Conjunction, GrammarNode*> alternatives_;
  std::deque<std::pair<const Conjunction*, GrammarNode*>> unbuilt_;

  Node nothing_ = nothing();
  Node comma_ = scalars_.comma();
  Node colon_ = scalars_.colon();
};

std::deque<Schema> checked_schemas(const Json& document, bool is_loose, GrammarBudget& budget) {
  std::deque<Schema> schemas = read_schemas(document, is_loose, budget);
  for (const Schema& schema : schemas) {
    if (!is_loose) at_path(schema.path, [&] { require_disjoint_branches(schema, budget); });
  }
  return schemas;
}

std::shared_ptr<const Grammar::Graph> value_graph(const Json& document, SchemaOptions options,
                                                  GrammarBudget& budget) {
  const std::deque<Schema> schemas = checked_schemas(document, options.is_loose, budget);
  auto graph = std::make_shared<Grammar::Graph>();
  Compiler compiler(*graph, options, budget);
  const Node value = at_path("#", [&] { return compiler.value({&schemas.front()}); });
  graph->root =
      options.notation == Notation::gemma ? value : compiler.sequence({compiler.words({"", " "}), value});
  compiler.finish();
  if (!graph->remove_dead_ends()) reject_argument("no value satisfies the schema");
  return graph;
}

std::optional<std::vector<MemberGraphs>> member_graphs(const Json& document, SchemaOptions options,
                                                       std::string_view banned, GrammarBudget& budget) {
  const std::deque<Schema> schemas = checked_schemas(document, options.is_loose, budget);
  std::vector<Shape> shapes = shapes_of({&schemas.front()}, budget);
  if (shapes.size() != 1 || (shapes[0].types & json_type::object) == 0) return std::nullopt;
  ObjectRules& rules = shapes[0].object;
  for (const std::string& name : rules.required) rules.declare(name);
  if (rules.order.empty() && (!rules.lists_properties || rules.mentions_others) &&
      !shapes_of(rules.others, budget).empty())
    return std::nullopt;
  if (!options.is_loose && (!rules.names.empty() || rules.count.least > rules.required.size() ||
                            rules.count.most < rules.order.size()))
    return std::nullopt;

  auto graph = std::make_shared<Grammar::Graph>();
  Compiler compiler(*graph, options, budget);
  std::vector<std::array<Node, 3>> roots;
  for (const std::string& name : rules.order) {
    std::vector<Node> strings;
    std::vector<Node> others;
    for (Shape& shape : shapes_of(rules.property(name), budget)) {
      if (shape.types == json_type::any && shape.object.lists_properties) shape.types = json_type::object;
      strings.push_back(compiler.scalars().raw_string(shape, banned));
      shape.narrow({.types = json_type::any & ~json_type::string}, budget);
      others.push_back(compiler.choice(compiler.ways_of(shape)));
    }
    roots.push_back(
        {compiler.value(rules.property(name)), compiler.choice(strings), compiler.choice(others)});
  }
  compiler.finish();
  graph->root = compiler.nothing();
  graph->remove_dead_ends();
  const auto graph_of = [&](Node root) -> std::shared_ptr<const Grammar::Graph> {
    if (root->children.empty()) return nullptr;
    return std::make_shared<Grammar::Graph>(
        Grammar::Graph{.root = root, .parts = {graph}, .alphabet = graph->alphabet});
  };
  std::vector<MemberGraphs> members;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    const auto [value, raw_string, other] = roots[i];
    const bool is_required = rules.required.contains(rules.order[i]);
    if (value->children.empty() && is_required) reject_argument("no value satisfies the schema");
    if (!value->children.empty())
      members.push_back(
          {rules.order[i], is_required, graph_of(value), graph_of(raw_string), !other->children.empty()});
  }
  return members;
}

}  // namespace

std::shared_ptr<const Grammar::Graph> compile_schema(const Json& document, SchemaOptions options,
                                                     GrammarBudget& budget) {
  return or_if_loose(
      options.is_loose, budget, [&] { return value_graph(document, options, budget); },
      [&] { return value_graph(true, options, budget); });
}

std::optional<std::vector<MemberGraphs>> compile_members(const Json& document, SchemaOptions options,
                                                         std::string_view banned, GrammarBudget& budget) {
  return or_if_loose(
      options.is_loose, budget, [&] { return member_graphs(document, options, banned, budget); },
      [] { return std::nullopt; });
}

}  // namespace pestle::text
