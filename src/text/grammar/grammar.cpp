#include "text/grammar/grammar.hpp"

#include <utility>

#include "base/utf8.hpp"
#include "text/grammar/gbnf.hpp"
#include "text/grammar/graph.hpp"
#include "text/grammar/graph_builder.hpp"
#include "text/grammar/regex_automaton.hpp"
#include "text/grammar/schema_compiler.hpp"
#include "text/grammar/source_place.hpp"

namespace pestle::text {
namespace {

using Graph = Grammar::Graph;
using Kind = GrammarNode::Kind;
using Parts = std::vector<std::shared_ptr<const Graph>>;

std::shared_ptr<Graph> compose(GrammarNode node, Parts parts) {
  auto graph = std::make_shared<Graph>();
  for (const auto& part : parts) {
    node.children.push_back(part->root);
    graph->alphabet.insert(part->alphabet.begin(), part->alphabet.end());
  }
  graph->parts = std::move(parts);
  graph->root = graph->add(std::move(node));
  return graph;
}

std::shared_ptr<const Graph> terminal(GrammarNode node, Automaton automaton, std::string_view needed) {
  auto graph = std::make_shared<Graph>();
  node.automaton = std::make_shared<const Automaton>(std::move(automaton));
  graph->root = graph->add(std::move(node));
  graph->need_characters(needed);
  return graph;
}

/// Free text through the first of the triggers, and then that one's sequel.
std::shared_ptr<const Graph> episode(const std::map<std::string, std::shared_ptr<const Graph>>& sequels) {
  GrammarNode node{.kind = Kind::free_text};
  for (const auto& [trigger, sequel] : sequels) node.triggers.insert(trigger);
  GrammarBudget budget;
  node.automaton = std::make_shared<const Automaton>(text_through_automaton(node.triggers, budget));
  Parts parts;
  for (const auto& [trigger, sequel] : sequels) {
    // A trigger that holds another never comes first, and leads to no state.
    node.sequels[node.automaton->after(as_bytes(trigger))] = sequel->root;
    parts.push_back(sequel);
  }
  std::shared_ptr<Graph> graph = compose(std::move(node), std::move(parts));
  for (const auto& [trigger, sequel] : sequels) graph->need_characters(trigger);
  return graph;
}

/// Runs `action`, and starts its errors with `origin`.
template <class Action>
auto from_origin(std::string_view origin, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    reject_argument("{}: {}", origin, error.what());
  }
}

void require_utf8(std::string_view source) {
  const std::size_t offset = utf8::find_invalid(source);
  if (offset != std::string_view::npos) reject_at(source, offset, "it is not valid UTF-8");
}

}  // namespace

Grammar Grammar::json(const Json& schema, std::string_view origin) {
  GrammarBudget budget;
  return json(schema, origin, budget);
}

Grammar Grammar::json(const Json& schema, std::string_view origin, GrammarBudget& budget, Notation notation) {
  return Grammar(from_origin(origin, [&] { return compile_schema(schema, {notation, false}, budget); }));
}

Grammar Grammar::loose_json(const Json& schema, std::string_view origin, GrammarBudget& budget,
                            Notation notation) {
  return Grammar(from_origin(origin, [&] { return compile_schema(schema, {notation, true}, budget); }));
}

std::optional<std::vector<Grammar::Member>> Grammar::members(const Json& schema, std::string_view origin,
                                                             GrammarBudget& budget, bool is_loose,
                                                             std::string_view banned, Notation notation) {
  const auto graphs =
      from_origin(origin, [&] { return compile_members(schema, {notation, is_loose}, banned, budget); });
  if (!graphs) return std::nullopt;
  std::vector<Member> members;
  for (const auto& [name, is_required, value, raw_string, may_be_other] : *graphs) {
    members.push_back({name, is_required, Grammar(value),
                       raw_string ? std::optional(Grammar(raw_string)) : std::nullopt, may_be_other});
  }
  return members;
}

Grammar Grammar::regex(std::string_view pattern, std::string_view origin, GrammarBudget& budget) {
  auto graph = std::make_shared<Graph>();
  from_origin(origin, [&] {
    require_utf8(pattern);
    graph->root = GraphBuilder(*graph, budget).text(whole_match_automaton(pattern, budget));
    if (!graph->remove_dead_ends()) reject_argument("the expression matches no text");
  });
  return Grammar(std::move(graph));
}

Grammar Grammar::gbnf(std::string_view source, std::string_view origin, GrammarBudget& budget) {
  return Grammar(from_origin(origin, [&] {
    require_utf8(source);
    return compile_gbnf(source, budget);
  }));
}

Grammar Grammar::literal(std::string_view text) {
  GrammarBudget budget;
  return Grammar(terminal({.kind = Kind::literal}, Automaton::of_words({as_bytes(text)}, budget), text));
}

Grammar Grammar::whitespace(std::uint32_t most) {
  GrammarBudget budget;
  Automaton blank = Automaton::of_words({U" ", U"\t", U"\n", U"\r"}, budget);
  return repeat(Grammar(terminal({.kind = Kind::bytes}, std::move(blank), "")), 0, most);
}

Grammar Grammar::sequence(const std::vector<Grammar>& parts) {
  Parts graphs;
  graphs.reserve(parts.size());
  for (const Grammar& part : parts) graphs.push_back(part.graph_);
  return Grammar(compose({.kind = Kind::sequence}, std::move(graphs)));
}

Grammar Grammar::choice(const std::vector<Grammar>& options) {
  if (options.empty()) reject_argument("a grammar's choice needs at least one option");
  return Grammar(compose({.kind = Kind::choice}, sequence(options).graph_->parts));
}

Grammar Grammar::repeat(const Grammar& part, std::uint32_t least, std::uint32_t most) {
  if (least > most) reject_argument("a grammar cannot repeat at least {} and at most {} times", least, most);
  return Grammar(compose({.kind = Kind::repeat, .least = least, .most = most}, {part.graph_}));
}

Grammar Grammar::text_through(std::string_view end) {
  return Grammar(episode({{std::string(end), sequence({}).graph_}}));
}

Grammar Grammar::text_without(const std::vector<std::string>& banned) {
  const Triggers triggers(banned.begin(), banned.end());
  GrammarBudget budget;
  return Grammar(terminal({.kind = Kind::free_text, .triggers = triggers},
                          text_without_automaton(triggers, budget), ""));
}

Grammar Grammar::text_with(const std::vector<Trigger>& triggers) {
  if (triggers.empty()) return text_without({});
  std::vector<std::string> texts;
  std::map<std::string, std::shared_ptr<const Graph>> sequels;
  for (const auto& [text, then] : triggers) {
    if (sequels.emplace(text, then.graph_).second) texts.push_back(text);
  }
  return sequence({repeat(Grammar(episode(sequels)), 0), text_without(texts)});
}

}  // namespace pestle::text
