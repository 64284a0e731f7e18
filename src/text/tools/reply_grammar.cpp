#include "text/tools/reply_grammar.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/json_text.hpp"

namespace pestle::text {
namespace {

/// Enough for a blank line, and too little for a model to lose itself in.
Grammar gap() { return Grammar::whitespace(2); }

bool guards_free_calls(const ChatFormat& format) {
  return format.require_call || format.only_listed || std::ranges::any_of(format.tools, &Tool::strict);
}

/// How a call to `tool` starts: the usual way first, and then the others that Llama 3 writes.
std::array<std::string, 3> openings_of(const Tool& tool) {
  const std::string name = JsonText(tool.name).text();
  return {R"({"name": )" + name, R"({"name":)" + name, R"({"type": "function", "name": )" + name};
}

Json arguments_schema(const Tool& tool, const std::string& origin) {
  if (tool.parameters.empty()) return {{"type", "object"}, {"additionalProperties", false}};
  Json schema = parse_json(tool.parameters, origin);
  if (!schema.is_object() || schema.value("type", Json("object")) != "object") {
    reject_argument("{} must describe an object", origin);
  }
  schema["type"] = "object";
  return schema;
}

/// The calls that a request allows, in either form.
class Calls {
 public:
  Calls(const ChatFormat& format, GrammarBudget& budget) : format_(format) {
    std::optional<Grammar> any_object;
    for (const Tool& tool : format.tools) {
      const std::string origin = fmt::format("the parameters of the tool '{}'", tool.name);
      if (tool.strict || format.require_call) {
        arguments_.push_back(Grammar::json(arguments_schema(tool, origin), origin, budget));
        continue;
      }
      if (!any_object) any_object = Grammar::json({{"type", "object"}}, origin, budget);
      arguments_.push_back(*any_object);
    }
  }

  /// After a call the model is free, and the parser ends the reply unless it starts another. Left to choose
  /// only between a call and the end, a model that wants to say something else repeats itself.
  Grammar from_the_start(CallForm form) const {
    const Grammar call = one_call(form);
    return format_.parallel_calls ? Grammar::sequence({call, among_text(form)}) : call;
  }

  /// Free text, in which whatever the parser would take for a call is one.
  Grammar among_text(CallForm form) const {
    std::vector<Grammar::Trigger> triggers{
        {std::string(markup::open_call), closed_by(markup::close_call)},
        {std::string(markup::python_tag), Grammar::sequence({gap(), object(CallForm::llama3)})}};
    if (form == CallForm::imposed)
      triggers.push_back({std::string(markup::open_lfm_call), closed_by(markup::close_lfm_call)});
    for (std::size_t i = 0; form == CallForm::llama3 && i < arguments_.size(); ++i) {
      const Grammar rest = after_name(i, form);
      for (std::string& opening : openings_of(format_.tools[i]))
        triggers.push_back({std::move(opening), rest});
    }
    return Grammar::text_with(triggers);
  }

 private:
  Grammar one_call(CallForm form) const {
    if (form == CallForm::llama3)
      return Grammar::sequence({Grammar::optional(Grammar::literal(markup::python_tag)), object(form)});
    const auto between = [this](std::string_view open, std::string_view close) {
      return Grammar::sequence({Grammar::literal(open), closed_by(close)});
    };
    Grammar usual = between(markup::open_call, markup::close_call);
    if (form == CallForm::hermes) return usual;
    return Grammar::choice({usual, between(markup::open_lfm_call, markup::close_lfm_call)});
  }

  Grammar after_name(std::size_t tool, CallForm form) const {
    const Grammar key =
        Grammar::literal(form == CallForm::hermes ? R"(, "arguments":)" : R"(, "parameters":)");
    return Grammar::sequence({key, arguments_[tool], Grammar::literal("}")});
  }

  Grammar object(CallForm form) const {
    std::vector<Grammar> calls;
    calls.reserve(arguments_.size());
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      std::vector<Grammar> openings;
      for (const std::string& opening : openings_of(format_.tools[i])) {
        if (openings.empty() || form == CallForm::llama3) openings.push_back(Grammar::literal(opening));
      }
      calls.push_back(Grammar::sequence({Grammar::choice(openings), after_name(i, form)}));
    }
    return Grammar::choice(calls);
  }

  Grammar closed_by(std::string_view tag) const {
    return Grammar::sequence({gap(), object(CallForm::hermes), gap(), Grammar::literal(tag)});
  }

  const ChatFormat& format_;
  std::vector<Grammar> arguments_;  ///< Of each tool.
};

}  // namespace

std::optional<ReplyGrammar> answer_grammar(const ChatFormat& format, CallForm form,
                                           const std::optional<Grammar>& json, GrammarBudget& budget) {
  if (format.tools.empty()) {
    if (format.require_call) reject_argument("a tool call is required, but there are no tools");
    return json ? std::optional(ReplyGrammar{*json}) : std::nullopt;
  }
  if (format.require_call) return ReplyGrammar{Calls(format, budget).from_the_start(form)};
  if (json) {
    // Either may follow a line end, so that writing one decides nothing. Nor does the space that JSON may
    // start with.
    const Grammar space = Grammar::optional(Grammar::literal(" "));
    return ReplyGrammar{Grammar::sequence({gap(), *json}),
                        Grammar::sequence({gap(), space, Calls(format, budget).from_the_start(form)})};
  }
  if (form == CallForm::imposed || guards_free_calls(format))
    return ReplyGrammar{Calls(format, budget).among_text(form)};
  return std::nullopt;
}

Grammar after_thinking(const Grammar& answer) {
  return Grammar::sequence({Grammar::text_through(markup::close_thinking), gap(), answer});
}

Grammar after_any_thinking(const Grammar& answer) {
  const Grammar thinking = Grammar::sequence(
      {Grammar::literal(markup::open_thinking), Grammar::text_through(markup::close_thinking), gap()});
  return Grammar::sequence({Grammar::optional(thinking), answer});
}

std::vector<std::string> guarded_openings(const ChatFormat& format) {
  std::vector<std::string> openings;
  if (!guards_free_calls(format)) return openings;
  for (const Tool& tool : format.tools) std::ranges::move(openings_of(tool), std::back_inserter(openings));
  return openings;
}

}  // namespace pestle::text
