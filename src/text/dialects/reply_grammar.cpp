#include "text/dialects/reply_grammar.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "text/dialects/argument_grammar.hpp"
#include "text/dialects/call_grammar.hpp"

namespace pestle::text {
namespace {

Grammar gap() { return Grammar::whitespace(2); }

bool guards_free_calls(const ChatFormat& format) {
  return format.require_call || format.only_listed || std::ranges::any_of(format.tools, &Tool::strict);
}

bool fits_its_tool(const ToolCallPiece& call, const std::vector<Tool>& tools) {
  const auto tool = std::ranges::find(tools, call.name, &Tool::name);
  if (tool == tools.end()) return false;
  try {
    GrammarBudget budget;
    return argument_grammar({}, *tool, budget).contains(write_json(parse_json(call.arguments, "arguments")));
  } catch (const Error&) {
    return false;  // It is too costly to judge.
  }
}

Grammar any_or_none(const std::vector<Pattern>& patterns) {
  std::vector<Grammar> options{Grammar::sequence({})};
  for (const Pattern& pattern : patterns) options.push_back(grammar_of(pattern));
  return Grammar::choice(options);
}

}  // namespace

ReplySyntax reply_syntax(const ReplyForm& form, const ChatFormat& format, bool has_grammar) {
  ReplySyntax syntax{
      .form = form, .single_call = !format.parallel_calls, .unmixed = format.require_call || has_grammar};
  for (const Tool& tool : format.tools) {
    syntax.tools.push_back(tool.name);
    if (form.calls[0].arguments == ArgumentSyntax::tagged) syntax.parameters.push_back(tool.parameters);
  }
  if (guards_free_calls(format)) {
    syntax.triggers = call_triggers(form, format.tools);
    syntax.allows = [tools = format.tools](const ToolCallPiece& call) { return fits_its_tool(call, tools); };
  }
  return syntax;
}

std::optional<ReplyGrammar> answer_grammar(const ReplyForm& form, const ChatFormat& format,
                                           const std::optional<Grammar>& text, GrammarBudget& budget) {
  std::optional<Grammar> answer;
  if (text) answer = Grammar::sequence({any_or_none(form.open_text), *text, any_or_none(form.close_text)});
  if (format.tools.empty()) {
    if (format.require_call) reject_argument("a tool call is required, but there are no tools");
    return answer ? std::optional(ReplyGrammar{*answer}) : std::nullopt;
  }
  if (!answer && !guards_free_calls(format)) return std::nullopt;
  const CallGrammar calls(form, format, budget);
  if (format.require_call) return ReplyGrammar{calls.from_the_start()};
  if (!answer) return ReplyGrammar{calls.among_text()};
  // Either may follow a line end, so that writing one decides nothing. Nor does the space that JSON may start
  // with.
  const Grammar space = Grammar::optional(Grammar::literal(" "));
  return ReplyGrammar{Grammar::sequence({gap(), *answer}),
                      Grammar::sequence({gap(), space, calls.from_the_start()})};
}

Grammar after_thinking(const ReplyForm& form, ReplyStart start, const Grammar& answer) {
  if (!may_think(start)) return answer;
  const Grammar rest = Grammar::sequence({Grammar::text_through(form.close_thinking.words[0].text),
                                          grammar_of(form.close_thinking.from(1)), gap()});
  if (is_thinking(start)) return Grammar::sequence({rest, answer});
  return Grammar::sequence(
      {Grammar::optional(Grammar::sequence({grammar_of(form.open_thinking), rest})), answer});
}

}  // namespace pestle::text
