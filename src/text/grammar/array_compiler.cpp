#include "text/grammar/array_compiler.hpp"

#include <algorithm>
#include <cmath>
#include <compare>
#include <optional>

namespace pestle::text {
namespace {

/// Where `contains` meets `maxItems`, each further item takes nodes of its own.
constexpr std::size_t max_tallied_items = 256;

std::optional<Scalars> few_values_of(const std::vector<Shape>& shapes, GrammarBudget& budget) {
  Scalars values;
  for (const Shape& shape : shapes) {
    if (shape.scalars) {
      values.insert(shape.scalars->begin(), shape.scalars->end());
      continue;
    }
    if ((shape.types & ~(json_type::null | json_type::boolean | json_type::integer)) != 0)
      return std::nullopt;
    for (const unsigned type : {json_type::null, json_type::boolean})
      values.merge(scalars_of_type(shape.types & type).value_or(Scalars()));
    if ((shape.types & json_type::integer) == 0) continue;
    const Number first = std::ceil(shape.number.minimum);
    if (!std::isfinite(first) || shape.number.maximum - first >= max_distinct_options) return std::nullopt;
    for (int i = 0; i <= shape.number.maximum - first; ++i) {
      budget.spend(4);
      const Number number = first + i;
      if (shape.number.admits(number)) values[decimal_text(number)] = {json_type::integer, number};
    }
  }
  return values.size() <= max_distinct_options ? std::optional(values) : std::nullopt;
}

/// The items, without the brackets, if they come from few enough values to keep track of.
const GrammarNode* distinct_items(const ArrayRules& rules, ValueCompiler& compiler) {
  if (!rules.prefix.empty() || !rules.tallies.empty()) return nullptr;
  const std::optional<Scalars> values = few_values_of(compiler.shapes(rules.rest), compiler.budget());
  if (!values) return nullptr;
  std::vector<const GrammarNode*> children{compiler.scalars().comma()};
  for (const auto& value : *values) children.push_back(compiler.scalars().one_of({value}));
  return compiler.add({.kind = GrammarNode::Kind::distinct,
                       .children = std::move(children),
                       .least = rules.count.least,
                       .most = rules.count.most});
}

/// Follows the items one by one for as long as their places or the tallies tell them apart.
class ItemWalk {
 public:
  using Node = ValueCompiler::Node;

  ItemWalk(const ArrayRules& rules, ValueCompiler& compiler) : rules_(rules), compiler_(compiler) {
    alike_from_ = std::max<std::size_t>(rules.prefix.size(), rules.count.least);
    for (const ArrayRules::Tally& tally : rules.tallies)
      alike_from_ = std::max(alike_from_, tally.first_item);
  }

  /// All but the opening bracket.
  Node build() {
    const Place start{0, std::vector<std::uint32_t>(rules_.tallies.size())};
    const Node all = compiler_.choice({items_from(start), close_at(start)});
    for (; !unbuilt_.empty(); unbuilt_.pop_front()) {
      const Place& place = unbuilt_.front()->first;
      add_item(place, rules_.item(place.index), 0, unbuilt_.front()->second->children);
    }
    return all;
  }

 private:
  struct Place {
    std::size_t index = 0;
    /// The items that each tally has counted.
    std::vector<std::uint32_t> counts;

    auto operator<=>(const Place&) const = default;
  };
  using Places = std::map<Place, GrammarNode*>;

  bool tallies_hold(const Place& place) const {
    return std::ranges::equal(place.counts, rules_.tallies, [](std::uint32_t count, const auto& tally) {
      return count >= tally.count.least;
    });
  }

  Node close_at(const Place& place) const {
    return place.index >= rules_.count.least && tallies_hold(place) ? close_ : compiler_.nothing();
  }

  /// One or more items, and the closing bracket.
  Node items_from(Place place) {
    const auto is_capped = [](const auto& tally) { return tally.count.most != Grammar::unbounded; };
    if (place.index >= rules_.prefix.size() && tallies_hold(place) &&
        std::ranges::none_of(rules_.tallies, is_capped))
      return compiler_.list(compiler_.value(rules_.rest), rules_.count.after(place.index), close_);
    if (rules_.count.most == Grammar::unbounded) place.index = std::min(place.index, alike_from_);
    if (place.index >= std::min<std::size_t>(rules_.count.most, alike_from_ + max_tallied_items))
      return compiler_.nothing();
    const auto [entry, is_new] = places_.try_emplace(std::move(place));
    if (is_new) {
      entry->second = compiler_.add({});
      unbuilt_.push_back(entry);
    }
    return entry->second;
  }

  /// Adds the ways on from `place`, with the item counted or not by each tally from the `next` one on.
  void add_item(Place place, Conjunction item, std::size_t next, std::vector<Node>& ways) {
    compiler_.budget().spend(1 + item.size() + place.counts.size());
    if (next == rules_.tallies.size()) {
      ++place.index;
      ways.push_back(
          compiler_.sequence({compiler_.value(item), compiler_.after(items_from(place), close_at(place))}));
      return;
    }
    const auto& [schema, count, first_item] = rules_.tallies[next];
    const bool is_capped = count.most != Grammar::unbounded;
    Conjunction uncounted = item;
    if (is_capped) uncounted.push_back(compiler_.negations().failing({schema}));
    add_item(place, std::move(uncounted), next + 1, ways);
    if (place.index < first_item || place.counts[next]++ == (is_capped ? count.most : count.least)) return;
    item.push_back(schema);
    add_item(std::move(place), std::move(item), next + 1, ways);
  }

  const ArrayRules& rules_;
  ValueCompiler& compiler_;
  Node close_ = compiler_.words({"]"});
  std::size_t alike_from_ = 0;
  Places places_;
  std::deque<Places::iterator> unbuilt_;
};

}  // namespace

const GrammarNode* compile_array(const ArrayRules& rules, ValueCompiler& compiler) {
  if (rules.count.least > rules.count.most) return compiler.nothing();
  const GrammarNode* open = compiler.words({"["});
  if (rules.is_unique && rules.count.most > 1) {
    if (const GrammarNode* items = distinct_items(rules, compiler))
      return compiler.sequence({open, items, compiler.words({"]"})});
    if (!compiler.is_loose()) {
      reject_argument(
          "'uniqueItems' cannot be enforced unless the items come from at most {} scalars, as with an 'enum'",
          max_distinct_options);
    }
  }
  return compiler.sequence({open, ItemWalk(rules, compiler).build()});
}

}  // namespace pestle::text
