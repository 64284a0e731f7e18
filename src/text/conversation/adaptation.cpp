#include "text/conversation/adaptation.hpp"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <utility>

#include "text/conversation/result_order.hpp"
#include "text/conversation/template_request.hpp"

namespace pestle::text {
namespace {

using Turns = std::vector<Turn>;

template <class Kind>
std::vector<Kind> take_parts(Turn& turn) {
  std::vector<Kind> taken;
  for (Kind* part : turn.all<Kind>()) taken.push_back(std::move(*part));
  std::erase_if(turn.parts, [](const Part& part) { return std::holds_alternative<Kind>(part); });
  return taken;
}

void append_turn(Turn& turn, Turn later) { std::ranges::move(later.parts, std::back_inserter(turn.parts)); }

Turns with_results_in_order(Turns turns, bool may_be_late) {
  std::vector<ToolTurn> labels;
  for (Turn& turn : turns) {
    ToolTurn& label = labels.emplace_back(ToolTurn{.id_path = turn.id_path});
    for (const CallPart* call : turn.all<CallPart>()) label.calls.push_back({call->id, call->name});
    for (const ResultPart* result : turn.all<ResultPart>()) label.result = {result->id, result->name};
  }
  Turns ordered;
  for (const auto& [index, order] : order_results(labels, may_be_late)) {
    Turn& turn = ordered.emplace_back(std::move(turns[index]));
    std::vector<CallPart> calls = take_parts<CallPart>(turn);
    for (const std::size_t call : order) turn.parts.emplace_back(std::move(calls[call]));
  }
  return ordered;
}

/// Some protocols have no ids, and others no names in results. Templates may need both.
void label_calls(Turns& turns, IdStyle style) {
  std::deque<ResultPart> open;
  std::map<std::string, ResultPart> by_id;
  int number = 0;
  for (Turn& turn : turns) {
    const std::vector<CallPart*> calls = turn.all<CallPart>();
    if (!calls.empty()) open.clear();
    for (CallPart* call : calls) {
      const std::string given = call->id;
      if (style != IdStyle::any || given.empty()) call->id = call_id(style, call->name, number);
      by_id[given] = open.emplace_back(ResultPart{call->id, call->name});
      ++number;
    }
    for (ResultPart* result : turn.all<ResultPart>()) {
      if (!open.empty()) {
        *result = std::move(open.front());
        open.pop_front();
      } else if (const auto known = by_id.find(result->id); known != by_id.end()) {
        *result = known->second;
      }
    }
  }
}

void write_calls_as_text(Turn& turn, const ReplyForm& form, const Pattern& markup) {
  std::vector<WrittenCall> calls;
  std::string said;
  for (CallPart& call : take_parts<CallPart>(turn)) {
    calls.push_back({std::move(call.name), quoted_arguments(call.arguments)});
    said += calls.back().name + calls.back().arguments;
  }
  if (calls.empty()) return;
  // Those in a call's own words could not be told from those around it.
  const bool quotes_tags = std::ranges::any_of(
      markup.words, [&](const Word& word) { return word.is_tag() && holds(said, word.text); });
  std::erase_if(turn.parts, [](const Part& part) {
    return std::holds_alternative<TextPart>(part) && std::get<TextPart>(part).text.empty();
  });
  turn.parts.emplace_back(TextPart{write_calls(form.calls[0], calls), !quotes_tags});
}

void fit_text_beside_calls(Turn& turn, const Dialect& dialect) {
  if (turn.all<CallPart>().empty()) return;
  const bool has_thinking = !turn.all<ThinkingPart>().empty();
  if (has_thinking ? dialect.takes_text_and_thinking_with_calls : dialect.takes_text_with_calls) return;
  for (TextPart& part : take_parts<TextPart>(turn)) {
    if (!part.text.empty()) turn.parts.emplace_back(ThinkingPart{std::move(part.text)});
  }
}

/// Each call gets a turn of its own, which its result follows.
Turns with_one_call_a_turn(Turns turns) {
  Turns split;
  for (std::size_t next = 0; next < turns.size();) {
    Turn turn = std::move(turns[next++]);
    std::vector<CallPart> calls = take_parts<CallPart>(turn);
    if (calls.empty()) split.push_back(std::exchange(turn, {}));
    for (CallPart& call : calls) {
      split.push_back(std::exchange(turn, {"assistant"}));
      split.back().parts.emplace_back(std::move(call));
      if (next < turns.size() && turns[next].role == "tool") split.push_back(std::move(turns[next++]));
    }
  }
  return split;
}

void write_result_as_text(Turn& turn) {
  take_parts<ResultPart>(turn);
  turn = {"user", std::move(turn.parts)};
  turn.parts.emplace(turn.parts.begin(), TextPart{"<tool_response>", true});
  turn.parts.emplace_back(TextPart{"</tool_response>", true});
}

/// For a template that shows none in a result. The user shows them, after the results.
Turns with_pictures_after_results(Turns turns) {
  Turns moved;
  Turn shown{"user"};
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const bool ends_results = i + 1 == turns.size() || turns[i + 1].role != "tool";
    Turn& turn = moved.emplace_back(std::move(turns[i]));
    if (turn.role != "tool") continue;
    std::ranges::move(take_parts<PicturePart>(turn), std::back_inserter(shown.parts));
    if (ends_results && !shown.parts.empty()) moved.push_back(std::exchange(shown, {"user"}));
  }
  return moved;
}

bool is_instruction(const Turn& turn) { return turn.role == "system" || turn.role == "developer"; }

/// Gives each turn a role that the template takes in that place, and joins those that it cannot keep apart.
Turns with_known_roles(Turns turns, const Dialect& dialect) {
  Turns kept;
  bool follows_result = false;
  for (Turn& turn : turns) {
    const bool is_result = turn.role == "tool";
    if (turn.role == "developer" && !dialect.knows_developer) turn.role = "system";
    const bool is_leading = kept.empty() || (kept.size() == 1 && is_instruction(kept[0]));
    if (is_instruction(turn) && !(is_leading ? dialect.takes_system : dialect.takes_later_system))
      turn.role = "user";
    if (is_result && !dialect.writes_results) write_result_as_text(turn);

    if (turn.role == "assistant" && is_leading && !dialect.takes_assistant_first) kept.push_back({"user"});

    const std::string_view previous = kept.empty() ? std::string_view() : kept.back().role;
    const bool repeats = turn.role == previous && turn.role != "tool";
    if ((is_instruction(turn) && !kept.empty() && !dialect.takes_later_system) ||
        (repeats && (!dialect.takes_two_in_a_row || (is_result && follows_result))) ||
        (turn.role == "user" && previous == "tool" && !dialect.takes_user_after_result)) {
      append_turn(kept.back(), std::move(turn));
    } else {
      kept.push_back(std::move(turn));
    }
    follows_result = is_result;
  }
  return kept;
}

void complete_schema(Json& schema, bool is_property) {
  if (!schema.is_object()) return;
  if (is_property) schema.emplace("description", "");
  if (is_property && schema.value("type", Json()) == "object")
    schema.emplace("additionalProperties", Json::object());
  if (!is_property || schema.contains("properties")) {
    for (Json& property : schema.emplace("properties", Json::object()).first.value())
      complete_schema(property, true);
  }
}

}  // namespace

Turns adapt_turns(Turns turns, const Dialect& dialect) {
  turns = with_results_in_order(std::move(turns), dialect.takes_late_results);
  label_calls(turns, dialect.input.ids);
  if (dialect.writes_calls) {
    for (Turn& turn : turns) fit_text_beside_calls(turn, dialect);
  } else {
    const Pattern markup(dialect.form.markup(true));
    for (Turn& turn : turns) write_calls_as_text(turn, dialect.form, markup);
  }
  if (dialect.one_call_a_turn) turns = with_one_call_a_turn(std::move(turns));
  if (dialect.writes_results && !dialect.shows_pictures_in_results)
    turns = with_pictures_after_results(std::move(turns));
  return with_known_roles(std::move(turns), dialect);
}

void describe_tools(const Json& tools, const Dialect& dialect, Turn& first) {
  std::string list = "You can call these functions:\n";
  for (const Json& tool : tools) list += tool.value("function", Json()).dump() + '\n';
  const CallForm& calls = dialect.form.calls[0];
  const char* const arguments = calls.arguments == ArgumentSyntax::json ? "{...}" : R"({"KEY": "VALUE"})";
  std::vector<Part> parts{TextPart{list + "\nTo call one, answer in this form:"},
                          TextPart{write_calls(calls, {{"NAME", arguments}}), true}};
  const bool goes_first = first.role == "user";
  parts.insert(goes_first ? parts.end() : parts.begin(), TextPart{});  // A blank line.
  first.parts.insert(goes_first ? first.parts.begin() : first.parts.end(), parts.begin(), parts.end());
}

Json completed_tools(Json tools) {
  for (Json& tool : tools) {
    if (!tool.contains("function")) continue;
    Json& function = tool["function"];
    function.emplace("description", "");
    complete_schema(function.emplace("parameters", Json{{"type", "object"}}).first.value(), false);
  }
  return tools;
}

}  // namespace pestle::text
