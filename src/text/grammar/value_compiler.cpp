#include "text/grammar/value_compiler.hpp"

#include "text/grammar/alternatives.hpp"
#include "text/grammar/array_compiler.hpp"
#include "text/grammar/object_compiler.hpp"

namespace pestle::text {

ValueCompiler::ValueCompiler(Grammar::Graph& graph, SchemaOptions options, GrammarBudget& budget)
    : GraphBuilder(graph, budget), options_(options), scalars_(*this, options.notation), negations_(budget) {}

std::vector<Conjunction> ValueCompiler::alternatives(const Conjunction& schemas) {
  const auto narrowly = [&] {
    return alternatives_of(schemas, options_.negates ? &negations_ : nullptr, budget());
  };
  const auto widely = [&] { return alternatives_of(schemas, nullptr, budget()); };
  const auto at_all = [] { return std::vector<Conjunction>(1); };
  return or_if_loose(is_loose(), budget(), narrowly,
                     [&] { return or_if_loose(true, budget(), widely, at_all); });
}

std::vector<Shape> ValueCompiler::shapes(const Conjunction& schemas) {
  return merge_each(alternatives(schemas), Width::narrow, budget());
}

ValueCompiler::Node ValueCompiler::value(const Conjunction& schemas) {
  Node& known = by_schemas_[schemas];
  if (known != nullptr) return known;
  const std::vector<Conjunction> all = alternatives(schemas);
  Node& node = by_alternatives_[all];
  if (node != nullptr) return known = node;
  std::vector<Node> options;
  for (const Conjunction& alternative : all) {
    const auto [entry, is_new] = alternatives_.try_emplace(alternative);
    if (is_new) unbuilt_.emplace_back(&entry->first, entry->second = add({}));
    options.push_back(entry->second);
  }
  return known = node = choice(std::move(options));
}

void ValueCompiler::finish() {
  for (; !unbuilt_.empty(); unbuilt_.pop_front()) {
    const Conjunction& alternative = *unbuilt_.front().first;
    at_path(path_of(alternative), [&] {
      unbuilt_.front().second->children = ways_of(merge_shapes(alternative, Width::narrow, budget()));
    });
  }
}

std::vector<ValueCompiler::Node> ValueCompiler::ways_of(const Shape& shape) {
  if (shape.scalars) return {scalars_.one_of(*shape.scalars)};
  std::vector<Node> ways;
  for (const unsigned kind : {json_type::null, json_type::boolean, json_type::number, json_type::string,
                              json_type::array, json_type::object}) {
    const unsigned type = shape.written_types() & kind;
    if (type == 0) continue;
    const auto by_type_alone = [&] {
      return way_of({.string = {.length = {0, shape.string.length.most}}}, type);
    };
    ways.push_back(or_if_loose(is_loose(), budget(), [&] { return way_of(shape, type); }, by_type_alone));
  }
  return ways;
}

ValueCompiler::Node ValueCompiler::way_of(const Shape& shape, unsigned type) {
  if (const std::optional<Scalars> few = scalars_of_type(type)) return scalars_.one_of(*few);
  if (type == json_type::string) return scalars_.string(shape.string);
  if (type == json_type::array) return compile_array(shape.array, *this);
  if (type == json_type::object) return compile_object(shape.object, *this);
  NumberRules rules = shape.number;
  if (type == json_type::fraction) rules.no_multiple_of.push_back(1);
  return scalars_.number(rules, type == json_type::integer);
}

ValueCompiler::Node ValueCompiler::list(Node element, CountRange count, Node close) {
  if (count.most == 0) return nothing();
  const auto [least, most] = count.after(1);
  return sequence({element, repeat(sequence({scalars_.comma(), element}), least, most), close});
}

ValueCompiler::Node ValueCompiler::after(Node more, Node close) {
  return choice({sequence({scalars_.comma(), more}), close});
}

}  // namespace pestle::text
