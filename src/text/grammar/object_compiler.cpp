// Properties come in the order declared, and any others after them. On the way, an object keeps track of how
// many it has, and of the exclusions that it has not yet broken.
#include "text/grammar/object_compiler.hpp"

#include <algorithm>
#include <compare>
#include <string>

#include "text/grammar/alternatives.hpp"
#include "text/grammar/other_keys.hpp"
#include "text/grammar/overlap.hpp"

namespace pestle::text {
namespace {

/// One value may break any subset of this many exclusions. Of more, it breaks one or all.
constexpr std::size_t max_freely_broken = 4;

/// What a property does to an exclusion.
struct Effect {
  bool absence_breaks = false;
  bool presence_breaks = false;
  /// If only some values break it, their schema.
  const Schema* breaking = nullptr;

  bool may_break() const { return absence_breaks || presence_breaks || breaking != nullptr; }
};

std::vector<Conjunction> subsets_of(const Conjunction& all) {
  std::vector<Conjunction> subsets(1);
  for (const Schema* schema : all) {
    const std::size_t extended = all.size() <= max_freely_broken ? subsets.size() : 1;
    for (std::size_t i = 0; i < extended; ++i) {
      subsets.push_back(subsets[i]);
      subsets.back().push_back(schema);
    }
  }
  if (all.size() > max_freely_broken) subsets.push_back(all);
  return subsets;
}

class MemberWalk {
 public:
  using Node = ValueCompiler::Node;

  MemberWalk(ObjectRules rules, ValueCompiler& compiler)
      : rules_(std::move(rules)), compiler_(compiler), names_(compiler.shapes(rules_.names)) {
    rules_.declare_mentioned();
    is_open_ =
        rules_.wants_others() || (rules_.count.least > rules_.order.size() && rules_.patterns().empty());
    const auto is_unbreakable = [&](const auto& exclusion) { return !is_open_ && !can_break(*exclusion); };
    // Then only a key that was not asked for can make the value valid, which is no use to a tool.
    if (compiler.is_loose()) std::erase_if(rules_.exclusions, is_unbreakable);
    is_open_ |= std::ranges::any_of(rules_.exclusions, is_unbreakable);
    is_open_ &= !compiler.shapes(rules_.other({})).empty();
    declare_known_keys();
    others_ = for_keywords(
        rules_.patterns().empty() ? "'properties' with 'additionalProperties'" : "'patternProperties'",
        [&] { return other_keys(rules_, names_, is_open_, compiler); });
    // Undeclared keys may repeat, so together they count as one.
    if (!others_.empty() && rules_.count.least > rules_.order.size() + 1) {
      if (!compiler.is_loose())
        reject_argument("'minProperties' cannot be enforced above one more than the declared properties");
      rules_.count.least = 1;
    }
  }

  Node build() {
    if (std::max<std::size_t>(rules_.count.least, rules_.required.size()) > rules_.count.most)
      return compiler_.nothing();
    std::vector<Node> orders{in_order(rules_.order)};
    if (compiler_.scalars().notation() == Notation::gemma) {
      std::vector<std::string> sorted = rules_.order;
      const auto lower = [](unsigned char byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; };
      std::ranges::stable_sort(sorted, [&](const std::string& left, const std::string& right) {
        return std::ranges::lexicographical_compare(left, right, {}, lower, lower);
      });
      if (sorted != rules_.order) orders.push_back(in_order(sorted));
    }
    return compiler_.sequence({compiler_.words({"{"}), compiler_.choice(std::move(orders))});
  }

 private:
  struct Progress {
    /// Of the next property.
    std::size_t index = 0;
    /// The properties written, up to the most that a rule tells apart.
    std::uint32_t count = 0;
    std::vector<std::size_t> unbroken;

    auto operator<=>(const Progress&) const = default;
  };

  /// How far along the order an exclusion can still be broken: before these indices.
  struct Chances {
    std::size_t by_absence = 0;
    std::size_t at_all = 0;
  };

  /// Other keys may repeat, and a later value would hide an earlier one. So those that matter are declared.
  void declare_known_keys() {
    const auto declare = [&](const std::string& name) {
      const auto matches = [&](const Language* pattern) {
        return pattern->holds(as_characters(name), Width::narrow, budget_);
      };
      if (is_open_ || std::ranges::any_of(rules_.patterns(), matches)) rules_.declare(name);
    };
    for (const Shape& shape : names_) {
      for (const auto& [spelling, scalar] : shape.scalars.value_or(Scalars())) {
        if (scalar.type == json_type::string) declare(scalar.string);
      }
    }
    for (const auto& exclusion : rules_.exclusions) {
      std::ranges::for_each(exclusion->order, declare);
      std::ranges::for_each(exclusion->required, declare);
    }
  }

  Effect effect_of(const Conjunction& value, const Conjunction& excluded) {
    const Conjunction held = with_all_parts(value, budget_);
    const auto adds_nothing = [&](const Schema* part) {
      return std::ranges::count(held, part) > 0 ||
             (!part->shape && part->choices.empty() && part->nots.empty() && !part->is_partial);
    };
    if (std::ranges::all_of(with_all_parts(excluded, budget_), adds_nothing)) return {};
    Conjunction both = value;
    conjoin(both, excluded, budget_);
    if (is_surely_empty(both, budget_)) return {.presence_breaks = true};
    Conjunction apart = value;
    apart.push_back(compiler_.negations().failing(excluded));
    const auto is_empty = [&](const Shape& shape) { return is_surely_empty(shape, 0, budget_); };
    return {.breaking = std::ranges::all_of(compiler_.shapes(apart), is_empty) ? nullptr : apart.back()};
  }

  const Effect& effect_of(const std::string& name, const ObjectRules& exclusion) {
    const auto [entry, is_new] = effects_.try_emplace({&exclusion, name});
    if (is_new) {
      entry->second = effect_of(rules_.property(name, Width::narrow, budget_),
                                exclusion.property(name, Width::wide, budget_));
      entry->second.absence_breaks = exclusion.required.contains(name) && !rules_.required.contains(name);
    }
    return entry->second;
  }

  bool lacks_a_key_of(const ObjectRules& exclusion) const {
    return !std::ranges::includes(rules_.declared, exclusion.required);
  }

  bool can_break(const ObjectRules& exclusion) {
    const auto breaks = [&](const std::string& name) { return effect_of(name, exclusion).may_break(); };
    return lacks_a_key_of(exclusion) || std::ranges::any_of(rules_.order, breaks);
  }

  /// All but the opening brace.
  Node in_order(const std::vector<std::string>& order) {
    Progress start;
    chances_.assign(rules_.exclusions.size(), {});
    required_before_ = 0;
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (rules_.required.contains(order[i])) required_before_ = i + 1;
    }
    for (std::size_t e = 0; e < rules_.exclusions.size(); ++e) {
      if (lacks_a_key_of(*rules_.exclusions[e])) continue;
      start.unbroken.push_back(e);
      for (std::size_t i = 0; i < order.size(); ++i) {
        const Effect& effect = effect_of(order[i], *rules_.exclusions[e]);
        if (effect.absence_breaks) chances_[e].by_absence = i + 1;
        if (effect.may_break()) chances_[e].at_all = i + 1;
      }
      const ObjectRules& exclusion = *rules_.exclusions[e];
      if (!others_.empty() && (!exclusion.other({}).empty() || !exclusion.patterns().empty()))
        chances_[e].at_all = order.size() + 1;
    }
    const Node all = compiler_.choice({members_from(start), close_at(start)});
    // The least comes first, and leads only to greater ones.
    while (!unbuilt_.empty()) {
      const auto entry = unbuilt_.extract(unbuilt_.begin());
      const Progress& progress = entry.key();
      entry.mapped()->children =
          progress.index < order.size() ? ways_at(order[progress.index], progress) : other_members(progress);
    }
    return all;
  }

  /// One or more members, and the closing brace.
  Node members_from(const Progress& progress) {
    budget_.spend(progress.unbroken.size());
    const auto is_missed = [&](std::size_t e) { return chances_[e].at_all <= progress.index; };
    if (progress.count >= rules_.count.most || std::ranges::any_of(progress.unbroken, is_missed))
      return compiler_.nothing();
    GrammarNode*& node = unbuilt_[progress];
    if (node == nullptr) node = compiler_.add({});
    return node;
  }

  bool counts_all() const { return rules_.count.most < rules_.order.size(); }
  /// The count that the required properties do not already make sure of.
  std::uint32_t least_count() const {
    return rules_.count.least > rules_.required.size() ? rules_.count.least : 0;
  }

  Node close_at(const Progress& progress) const {
    const auto is_broken_now = [&](std::size_t e) { return chances_[e].by_absence > progress.index; };
    const bool may_close = progress.index >= required_before_ && progress.count >= least_count() &&
                           std::ranges::all_of(progress.unbroken, is_broken_now);
    return may_close ? close_ : compiler_.nothing();
  }

  std::vector<Node> ways_at(const std::string& name, const Progress& progress) {
    const auto effect = [&](std::size_t e) { return effect_of(name, *rules_.exclusions[e]); };
    std::vector<Node> ways;
    if (!rules_.required.contains(name)) {
      Progress next{progress.index + 1, progress.count, progress.unbroken};
      std::erase_if(next.unbroken, [&](std::size_t e) { return effect(e).absence_breaks; });
      ways.push_back(members_from(next));
    }
    if (std::ranges::none_of(names_, [&](const Shape& shape) { return shape.admits_string(name, budget_); }))
      return ways;
    Conjunction breakers;
    for (const std::size_t e : progress.unbroken) {
      if (const Schema* breaking = effect(e).breaking) conjoin(breakers, {breaking}, budget_);
    }
    const std::uint32_t count =
        counts_all() ? progress.count + 1 : std::min(progress.count + 1, least_count());
    for (const Conjunction& chosen : subsets_of(breakers)) {
      Progress next{progress.index + 1, count, progress.unbroken};
      std::erase_if(next.unbroken, [&](std::size_t e) {
        return effect(e).presence_breaks || std::ranges::count(chosen, effect(e).breaking) > 0;
      });
      const Node more = members_from(next);
      const Node close = close_at(next);
      if (more == compiler_.nothing() && close == compiler_.nothing()) continue;
      Conjunction value = rules_.property(name, Width::narrow, budget_);
      conjoin(value, chosen, budget_);
      ways.push_back(member(compiler_.scalars().key(name), value, compiler_.after(more, close)));
    }
    return ways;
  }

  Node member(Node key, const Conjunction& value, Node then) {
    return compiler_.sequence({key, compiler_.scalars().colon(), compiler_.value(value), then});
  }

  std::vector<Node> other_members(const Progress& progress) {
    const std::uint32_t room = rules_.count.after(counts_all() ? progress.count : rules_.order.size()).most;
    if (others_.empty() || room == 0 || progress.count + 1 < least_count()) return {};
    std::vector<Node> free;
    std::vector<Node> last;
    for (const auto& [key, patterns] : others_) {
      Conjunction value = rules_.other(patterns);
      free.push_back(compiler_.sequence({key, compiler_.scalars().colon(), compiler_.value(value)}));
      if (progress.unbroken.empty()) continue;
      // No repeated key can hide the last member, so that one breaks what is left.
      for (const std::size_t e : progress.unbroken)
        conjoin(value, {compiler_.negations().failing(rules_.exclusions[e]->other(patterns))}, budget_);
      last.push_back(member(key, value, close_));
    }
    const Node any = compiler_.choice(std::move(free));
    if (last.empty()) return {compiler_.list(any, {0, room}, close_)};
    const Node final_member = compiler_.choice(std::move(last));
    const Node then = compiler_.sequence({compiler_.scalars().comma(), final_member});
    return {final_member, compiler_.list(any, CountRange{0, room}.after(1), then)};
  }

  ObjectRules rules_;
  ValueCompiler& compiler_;
  GrammarBudget& budget_ = compiler_.budget();
  Node close_ = compiler_.words({"}"});
  std::vector<Shape> names_;
  bool is_open_ = false;
  std::vector<KeyGroup> others_;
  std::map<std::pair<const ObjectRules*, std::string>, Effect> effects_;

  // Of the order that is being walked.
  std::vector<Chances> chances_;
  std::size_t required_before_ = 0;
  std::map<Progress, GrammarNode*> unbuilt_;
};

}  // namespace

const GrammarNode* compile_object(const ObjectRules& rules, ValueCompiler& compiler) {
  return MemberWalk(rules, compiler).build();
}

}  // namespace pestle::text
