#include "text/conversation/template_request.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/lone_surrogates.hpp"
#include "pestle/common.hpp"
#include "text/conversation/adaptation.hpp"

namespace pestle::text {
namespace {

bool is_blank(const Json& value) {
  return value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty());
}

/// An object, unless they are text that holds none, as after a call that was cut off.
Json unquoted_arguments(Json arguments) {
  if (is_blank(arguments)) return Json::object();
  if (!arguments.is_string()) return arguments;
  try {
    Json parsed = parse_json(without_lone_surrogates(arguments.get_ref<const std::string&>()), "arguments");
    return parsed.is_object() ? parsed : arguments;
  } catch (const Error&) {
    return arguments;
  }
}

/// Written afresh, as each protocol's clients space and escape them in their own way.
std::string as_text(const Json& unquoted) {
  return unquoted.is_string() ? unquoted.get<std::string>() : write_json(unquoted);
}

Json arguments_for(const Dialect& dialect, Json given) {
  Json arguments = unquoted_arguments(std::move(given));
  // Agents send a broken call back with its error, and would get no further if it were refused.
  if (!arguments.is_object() && !dialect.takes_broken_arguments) arguments = {{"malformed", arguments}};
  return dialect.input.quoted_arguments ? Json(as_text(arguments)) : arguments;
}

/// As transformers' processors give them. Pestle's own text is set apart from its neighbours by a new line.
Json parts_with_pictures(const Turn& turn) {
  Json parts = Json::array();
  const TextPart* previous = nullptr;
  for (const Part& part : turn.parts) {
    const auto* text = std::get_if<TextPart>(&part);
    if (text != nullptr && previous != nullptr && (text->is_markup || previous->is_markup)) {
      parts.back()["text"].get_ref<std::string&>() += '\n' + text->text;
    } else if (text != nullptr) {
      parts.push_back({{"type", "text"}, {"text", text->text}});
    } else if (std::holds_alternative<PicturePart>(part)) {
      parts.push_back({{"type", "image"}});
    }
    previous = text;
  }
  return parts;
}

/// A list of parts where the template reads those, and otherwise one text in which each part starts a line.
Json content_of(Turn& turn, const Dialect& dialect, std::vector<ByteRange>& additions) {
  if (!turn.all<PicturePart>().empty()) return parts_with_pictures(turn);
  const std::vector<TextPart*> texts = turn.all<TextPart>();
  if (dialect.roles_with_parts.contains(turn.role) && (texts.size() > 1 || dialect.needs_parts) &&
      std::ranges::none_of(texts, &TextPart::is_markup)) {
    Json parts = Json::array();
    for (TextPart* part : texts) parts.push_back({{"type", "text"}, {"text", std::move(part->text)}});
    return parts;
  }
  std::string joined;
  for (const TextPart* part : texts) {
    if (part != texts.front()) joined += '\n';
    if (part->is_markup) additions.push_back({joined.size(), joined.size() + part->text.size()});
    joined += part->text;
  }
  return joined;
}

Json message_of(Turn& turn, const Dialect& dialect, std::vector<ByteRange>& additions) {
  Json message{{"role", turn.role}, {"content", content_of(turn, dialect, additions)}};
  for (const ThinkingPart* part : turn.all<ThinkingPart>()) {
    Json& thought = message["reasoning_content"];
    thought = thought.is_null() ? part->text : thought.get<std::string>() + '\n' + part->text;
  }
  if (dialect.input.needs_thought && turn.role == "assistant") message.emplace("reasoning_content", "");
  for (CallPart* call : turn.all<CallPart>()) {
    const Json arguments = arguments_for(dialect, std::move(call->arguments));
    Json written{{"id", call->id},
                 {"type", "function"},
                 {"function", {{"name", call->name}, {"arguments", arguments}}}};
    written.update(call->other_fields);
    message["tool_calls"].push_back(std::move(written));
  }
  for (const ResultPart* result : turn.all<ResultPart>()) {
    if (!result->id.empty()) message["tool_call_id"] = result->id;
    if (!result->name.empty()) message["name"] = result->name;
  }
  // One at a time would look each name up among all the others.
  auto& fields = message.get_ref<Json::object_t&>();
  for (auto& [name, value] : turn.other_fields.get_ref<Json::object_t&>()) {
    if (name != "name" || !message.contains(name)) fields.emplace_back(name, std::move(value));
  }
  return message;
}

/// The request's own variables win.
void set_effort(Effort effort, Json& variables) {
  constexpr std::array names{"low", "low", "low", "medium", "high"};
  if (variables.is_null() || variables.is_object())
    variables.emplace("reasoning_effort", names.at(static_cast<std::size_t>(effort)));
}

}  // namespace

TemplateRequest template_request(Conversation conversation, const Dialect& dialect, ToolsPlace place) {
  std::vector<Turn>& turns = conversation.turns;
  Json body = std::move(conversation.settings);
  if (conversation.tools.empty()) {
    body.erase("tools");
  } else if (place == ToolsPlace::variable) {
    body["tools"] = std::move(conversation.tools);
  } else if (place == ToolsPlace::nowhere) {
    describe_tools(conversation.tools, dialect, turns[0]);
  } else {
    if (turns[0].role != "system") turns.insert(turns.begin(), {"system"});
    Json functions = Json::array();
    for (const Json& tool : conversation.tools) functions.push_back(tool.value("function", Json()));
    turns[0].other_fields["tools"] = functions.dump();
  }
  TemplateRequest request;
  Json& messages = body["messages"];
  for (Turn& turn : turns) {
    std::vector<ByteRange> additions;
    messages.push_back(message_of(turn, dialect, additions));
    if (!additions.empty()) request.additions[messages.size() - 1] = std::move(additions);
  }
  if (conversation.continues) body["continue_final_message"] = true;
  if (conversation.effort && dialect.knows_effort)
    set_effort(*conversation.effort, body["chat_template_kwargs"]);
  request.body = body.dump();
  return request;
}

std::optional<int> thinking_budget(const Conversation& conversation, const Dialect& dialect) {
  if (!dialect.form.thinks || conversation.thinks() != true || dialect.knows_effort) return std::nullopt;
  if (conversation.effort.value_or(Effort::high) == Effort::high || conversation.effort == Effort::none)
    return std::nullopt;
  constexpr std::array budgets{256, 1024, 4096};
  return budgets.at(static_cast<std::size_t>(*conversation.effort) - 1);
}

std::string quoted_arguments(const Json& arguments) { return as_text(unquoted_arguments(arguments)); }

}  // namespace pestle::text
