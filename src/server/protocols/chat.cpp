#include "server/protocols/chat.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "api/conversation_prompt.hpp"
#include "api/states.hpp"
#include "server/refusal.hpp"
#include "text/conversation/template_request.hpp"

namespace pestle::server {
namespace {

const Tool& find_tool(const std::vector<Tool>& tools, const std::string& name, const Field& origin) {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  if (found == tools.end()) origin.refuse(fmt::format("is '{}', which is not among the tools", name));
  return *found;
}

text::Effort read_effort(const Field& field) {
  const std::optional<text::Effort> effort = text::effort_named(field.string());
  if (!effort) field.refuse("must be none, minimal, low, medium, high, xhigh or max");
  return *effort;
}

bool read_thinking_type(const Field& type) {
  if (type.string() != "enabled" && type.string() != "adaptive" && type.string() != "disabled")
    type.refuse("must be enabled, adaptive or disabled");
  return type.string() != "disabled";
}

void refuse_pictures(const text::Conversation& conversation) {
  for (const text::Turn& turn : conversation.turns) {
    for (const text::Part& part : turn.parts) {
      const auto* picture = std::get_if<text::PicturePart>(&part);
      if (picture == nullptr || turn.role == "tool") continue;
      const std::string& path = picture->file.name;
      throw Refusal(400,
                    fmt::format("{} has the type '{}', but the model takes only text", path, picture->type),
                    "unsupported_value", path);
    }
  }
}

}  // namespace

ToolDeclaration ToolDeclaration::read(const Field& function, std::string_view schema_key) {
  ToolDeclaration tool{.name = function["name"].string(), .strict = function["strict"].boolean()};
  if (const Field description = function["description"]) tool.description = description.string();
  if (const Field schema = function[schema_key]) tool.parameters = schema.object();
  return tool;
}

void Chat::add_tool(const ToolDeclaration& tool, const Field& origin) {
  if (format.tools.size() == limits::tools)
    throw Refusal(400, fmt::format("tools has more than the limit of {} tools", limits::tools),
                  "invalid_value", "tools");
  if (tool.name.empty() || tool.name.size() > limits::tool_name_bytes)
    origin.refuse(fmt::format("must have from 1 to {} bytes", limits::tool_name_bytes));
  if (std::ranges::count(format.tools, tool.name, &Tool::name) > 0)
    origin.refuse(fmt::format("repeats '{}'", tool.name));
  format.tools.push_back(
      {tool.name, tool.parameters.is_null() ? "" : tool.parameters.dump(), tool.strict.value_or(false)});

  Json function{{"name", tool.name}};
  if (tool.description) function["description"] = *tool.description;
  if (!tool.parameters.is_null()) function["parameters"] = tool.parameters;
  if (tool.strict) function["strict"] = *tool.strict;
  conversation.tools.push_back({{"type", "function"}, {"function", std::move(function)}});
}

void Chat::choose_tools(const Field& mode) {
  if (mode.string() == "none") {
    format.tools.clear();
    conversation.tools.clear();
  } else if (mode.string() == "required") {
    require_call(mode);
  } else if (mode.string() != "auto") {
    mode.refuse("must be none, auto, required, or an object that names a function");
  }
}

void Chat::require_call(const Field& origin) {
  if (format.tools.empty()) origin.refuse(fmt::format("is {}, but there are no tools", origin.string()));
  format.require_call = true;
}

void Chat::force_tool(const std::string& name, const Field& origin) {
  format.tools = {find_tool(format.tools, name, origin)};
  format.require_call = true;
  format.parallel_calls = false;
}

void Chat::allow_tools(const std::vector<std::string>& names, const Field& origin) {
  for (std::size_t i = 0; i < names.size(); ++i) find_tool(format.tools, names[i], origin.item(i));
  std::erase_if(format.tools, [&](const Tool& tool) { return std::ranges::count(names, tool.name) == 0; });
  format.only_listed = true;
}

void Chat::read_thinking(const Field& body) {
  const Field reasoning = body["reasoning"];
  const Field think = body["think"];
  for (const Field& effort :
       {body["output_config"]["effort"], reasoning["effort"], body["reasoning_effort"]}) {
    if (effort) conversation.effort = read_effort(effort);
  }
  if (think.is_string()) conversation.effort = read_effort(think);
  for (const Field& flag : {reasoning["enabled"], body["enable_thinking"], think}) {
    if (flag && !(flag.path() == "think" && flag.is_string())) conversation.think = flag.boolean();
  }
  const Field thinking = body["thinking"];
  if (thinking) conversation.think = read_thinking_type(thinking["type"]);
  for (const Field& budget :
       {reasoning["max_tokens"], body["thinking_token_budget"], thinking["budget_tokens"]}) {
    if (budget && !budget.equals("-1")) format.thinking_budget = budget.integer(0, INT_MAX);
  }
}

text::Turn& Chat::assistant_turn() {
  std::vector<text::Turn>& turns = conversation.turns;
  return !turns.empty() && turns.back().role == "assistant" ? turns.back() : add_turn("assistant");
}

text::Turn& Chat::add_turn(std::string role) {
  return conversation.turns.emplace_back(text::Turn{std::move(role)});
}

text::Turn& Chat::add_result(const Field& call_id) {
  text::Turn& turn = add_turn("tool");
  turn.parts.emplace_back(text::ResultPart{call_id.string()});
  turn.id_path = call_id.path();
  return turn;
}

ChatPrompt render_chat(const Chat& chat, const ServedModel& served, const std::string& param,
                       std::size_t max_tokens) {
  if (!served.tokenizer.has_chat_template()) {
    throw Refusal(
        400,
        "the model has no chat template; use /v1/completions, or start the server with --chat-template FILE",
        "no_chat_template", param);
  }
  const std::size_t turns = chat.conversation.turns.size();
  if (turns == 0) throw Refusal(400, param + " must hold at least one message", "invalid_value", param);
  if (turns > limits::messages) {
    throw Refusal(400, fmt::format("{} has {} messages, but the limit is {}", param, turns, limits::messages),
                  "invalid_value", param);
  }
  if (!served.info.takes_pictures) refuse_pictures(chat.conversation);
  return blaming(param, [&] {
    return conversation_prompt(served.tokenizer, chat.conversation,
                               {.max_tokens = max_tokens, .think = served.think});
  });
}

std::vector<TokenId> chat_tokens(const Chat& chat, const ServedModel& served, const std::string& param) {
  return render_chat(chat, served, param, std::max<std::size_t>(limits::tokenized, served.info.context)).ids;
}

void set_chat(Request& request, const Chat& chat, const ServedModel& served, const std::string& param) {
  ChatFormat& format = request.chat.emplace(chat.format);
  request.prompts = {fitting_prompt(served.info.context, [&](std::size_t most) {
    ChatPrompt prompt = render_chat(chat, served, param, most);
    format.reply_so_far = std::move(prompt.reply_so_far);
    request.options.pictures = std::move(prompt.pictures);
    return std::move(prompt.ids);
  })};
  if (!format.thinking_budget)
    format.thinking_budget =
        text::thinking_budget(chat.conversation, served.tokenizer.state().chat_template.dialect());
}

void add_media(const Field& part, text::Turn& turn) {
  if (turn.role != "tool") refuse_part(part);
  turn.parts.emplace_back(text::TextPart{std::string(text::unshown_part)});
}

void refuse_part(const Field& part) {
  part.refuse(
      fmt::format("has the type '{}', but only text and pictures are supported", part["type"].string()),
      "unsupported_value");
}

void refuse_hosted_tool(const Field& tool) {
  tool["type"].refuse(
      fmt::format(
          "is '{}', a tool that the provider would define or run; leave it out, or declare it as a function",
          tool["type"].string()),
      "unsupported_value");
}

}  // namespace pestle::server
