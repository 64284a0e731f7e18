#include "text/dialects/argument_grammar.hpp"

#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace pestle::text {
namespace {

struct Argument {
  Grammar written;
  bool is_required = false;
};

Json arguments_schema(const Tool& tool, const std::string& origin) {
  if (tool.parameters.empty()) return {{"type", "object"}, {"properties", Json::object()}};
  Json schema = parse_json(tool.parameters, origin);
  if (!schema.is_object() || schema.value("type", Json("object")) != "object") {
    reject_argument("{} must describe an object", origin);
  }
  schema["type"] = "object";
  return schema;
}

Grammar exactly(const std::string& text) {
  return text.empty() ? Grammar::sequence({}) : Grammar::literal(text);
}

/// In their order, with `separator` between those that are written.
Grammar in_order(const std::vector<Argument>& arguments, const Grammar& separator) {
  Grammar later = Grammar::sequence({});  // Once one has been written.
  Grammar first = later;
  for (const auto& [written, is_required] : arguments | std::views::reverse) {
    const Grammar from_here = Grammar::sequence({written, later});
    first = is_required ? from_here : Grammar::choice({from_here, first});
    const Grammar next = Grammar::sequence({separator, written});
    later = Grammar::sequence({is_required ? next : Grammar::optional(next), later});
  }
  return first;
}

/// For the syntaxes that write each argument apart.
class ArgumentWriter {
 public:
  ArgumentWriter(const CallForm& form, std::string origin, GrammarBudget& budget)
      : tags_(form.tags),
        is_python_(form.arguments == ArgumentSyntax::python),
        origin_(std::move(origin)),
        budget_(budget) {}

  Grammar all(const Json& schema, bool is_strict) const {
    const std::string banned = is_python_ ? "" : tags_.after_value.words[0].text;
    const Notation notation = is_python_ ? Notation::python : Notation::json;
    const Grammar separator = exactly(is_python_ ? ", " : "");
    std::vector<Argument> arguments;
    if (const auto members = Grammar::members(schema, origin_, budget_, !is_strict, banned, notation)) {
      for (const Grammar::Member& member : *members)
        arguments.push_back({one(exactly(member.name), member), member.is_required});
    } else if (is_strict) {
      reject_argument("{} cannot be enforced in this model's form of calls, unless it lists its properties",
                      origin_);
    } else {
      const Json anything{{"type", "object"}, {"properties", {{"any", Json::object()}}}};
      const Grammar any = one(Grammar::regex(R"([A-Za-z_][\w.-]{0,63})", origin_, budget_),
                              Grammar::members(anything, origin_, budget_, true, banned, notation)->front());
      arguments.push_back(
          {Grammar::sequence({any, Grammar::repeat(Grammar::sequence({separator, any}), 0)})});
    }
    Grammar list = in_order(arguments, separator);
    return is_python_ ? Grammar::sequence({exactly("("), list, exactly(")")}) : list;
  }

 private:
  Grammar one(const Grammar& key, const Grammar::Member& member) const {
    if (is_python_) return Grammar::sequence({key, exactly("="), member.json});
    std::vector<Grammar> values;
    if (member.raw_string) {
      const Pattern& before = tags_.before_string;
      values.push_back(
          Grammar::sequence({exactly(before.written() + before.trailing_space), *member.raw_string}));
    }
    if (member.may_be_other || values.empty()) {
      const Pattern& before = tags_.before_other;
      values.push_back(Grammar::sequence({exactly(before.written() + before.trailing_space), member.json}));
    }
    return Grammar::sequence({exactly(tags_.before_key.written()), key, Grammar::choice(values),
                              exactly(tags_.after_value.written())});
  }

  const ArgumentTags& tags_;
  bool is_python_;
  std::string origin_;
  GrammarBudget& budget_;
};

}  // namespace

Grammar argument_grammar(const CallForm& form, const Tool& tool, GrammarBudget& budget) {
  const std::string origin = fmt::format("the parameters of the tool '{}'", tool.name);
  const Json schema = arguments_schema(tool, origin);
  if (form.arguments == ArgumentSyntax::python || form.arguments == ArgumentSyntax::tagged)
    return ArgumentWriter(form, origin, budget).all(schema, tool.strict);
  const Notation notation = form.arguments == ArgumentSyntax::gemma ? Notation::gemma : Notation::json;
  return tool.strict ? Grammar::json(schema, origin, budget, notation)
                     : Grammar::loose_json(schema, origin, budget, notation);
}

}  // namespace pestle::text
