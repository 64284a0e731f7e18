#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/states.hpp"
#include "server/protocols/anthropic/messages.hpp"
#include "server/protocols/field_names.hpp"
#include "text/conversation/picture_parts.hpp"

namespace pestle::server::anthropic {
namespace {

/// A coding agent starts its system prompt with this line. It says nothing to the model, and it differs in
/// every request, so that no two would share a prefix.
constexpr std::string_view billing_line = "x-anthropic-billing-header:";

void add_text(const Field& content, text::Turn& turn);

void add_text_block(const Field& block, text::Turn& turn) {
  const std::string& type = block["type"].string();
  const Field source = block["source"];
  if (type == "text" || type == "tool_reference") {
    turn.parts.emplace_back(text::TextPart{block[type == "text" ? "text" : "tool_name"].string()});
  } else if (type == "search_result" || (type == "document" && (source["type"].equals(R"("text")") ||
                                                                source["type"].equals(R"("content")")))) {
    if (block["title"]) add_text(block["title"], turn);
    add_text(type == "search_result" ? block["content"] : source[source["data"] ? "data" : "content"], turn);
  } else if (type == "image") {
    turn.parts.emplace_back(source["type"].equals(R"("base64")")
                                ? text::picture_from_base64(source["data"].string(), block.path(), type)
                                : text::picture_from_url(source["url"].string_or(""), block.path(), type));
  } else if (type == "document") {
    add_media(block, turn);
  } else {
    refuse_part(block);
  }
}

void add_text(const Field& content, text::Turn& turn) {
  if (content.is_string()) {
    turn.parts.emplace_back(text::TextPart{content.string()});
    return;
  }
  if (!content.is_array()) content.refuse_type("a string or an array of blocks");
  for (const Field& block : content.items()) add_text_block(block, turn);
}

void read_system(const Field& system, Chat& chat) {
  if (!system) return;
  text::Turn turn{"system"};
  add_text(system, turn);
  for (text::TextPart* part : turn.all<text::TextPart>()) {
    if (part->text.starts_with(billing_line))
      part->text.erase(0, std::min(part->text.find('\n'), part->text.size()) + 1);
  }
  std::erase_if(turn.parts, [](const text::Part& part) {
    return std::holds_alternative<text::TextPart>(part) && std::get<text::TextPart>(part).text.empty();
  });
  if (!turn.parts.empty()) chat.conversation.turns.push_back(std::move(turn));
}

void read_assistant(const Field& content, text::Turn& turn) {
  if (!content.is_array()) return add_text(content, turn);
  for (const Field& block : content.items()) {
    const std::string& type = block["type"].string();
    if (type == "tool_use") {
      turn.parts.emplace_back(
          text::CallPart{block["id"].string(), block["name"].string(), block["input"].object()});
    } else if (type == "thinking") {
      turn.parts.emplace_back(text::ThinkingPart{block["thinking"].string()});
    } else if (type != "redacted_thinking") {
      add_text_block(block, turn);
    }
  }
}

void read_result(const Field& block, Chat& chat) {
  text::Turn& result = chat.add_result(block["tool_use_id"]);
  if (block["content"]) add_text(block["content"], result);
  const auto is_empty = [](const text::TextPart* part) { return part->text.empty(); };
  if (block["is_error"].boolean() == true && std::ranges::all_of(result.all<text::TextPart>(), is_empty))
    result.parts.emplace_back(text::TextPart{"Error"});
}

/// Each result is a turn of its own, and any text follows them.
void read_user(const Field& content, Chat& chat) {
  if (!content.is_array()) return add_text(content, chat.add_turn("user"));
  text::Turn said{"user"};
  for (const Field& block : content.items()) {
    block["type"].string() == "tool_result" ? read_result(block, chat) : add_text_block(block, said);
  }
  if (!said.parts.empty() || content.size() == 0) chat.conversation.turns.push_back(std::move(said));
}

void read_messages(const Field& messages, Chat& chat) {
  if (messages.size() == 0) messages.refuse("must hold at least one message");
  for (const Field& message : messages.items()) {
    refuse_if_set(message, {"tool_calls", "[]", "tool_use blocks"});
    const std::string& role = message["role"].string();
    if (role == "user") {
      read_user(message["content"], chat);
    } else if (role == "assistant") {
      read_assistant(message["content"], chat.assistant_turn());
    } else if (role == "system") {
      add_text(message["content"], chat.add_turn(role));
    } else {
      message["role"].refuse(fmt::format("must be user, assistant or system, not '{}'", role));
    }
  }
  chat.conversation.continues = chat.conversation.turns.back().role == "assistant";
}

void read_tools(const Field& body, Chat& chat) {
  for (const Field& tool : body["tools"].items()) {
    refuse_if_set(tool, {"function", "", "name and input_schema"});
    refuse_if_set(tool, {"parameters", "", "input_schema"});
    if (tool["type"].string_or("custom") != "custom") refuse_hosted_tool(tool);
    chat.add_tool(ToolDeclaration::read(tool, "input_schema"), tool["name"]);
  }
  const Field choice = body["tool_choice"];
  if (!choice) return;
  chat.format.parallel_calls = choice["disable_parallel_tool_use"].boolean() != true;
  const Field type = choice["type"];
  if (type.string() == "any") return chat.require_call(type);
  if (type.string() == "tool") return chat.force_tool(choice["name"].string(), choice["name"]);
  if (type.string() != "auto" && type.string() != "none") type.refuse("must be auto, any, tool or none");
  chat.choose_tools(type);
}

}  // namespace

Chat read_chat(const Field& body, const ServedModel& served) {
  Chat chat{.conversation = {.think = served.think}};
  // A client that has not asked for thinking takes the first block for the text.
  if (!served.think &&
      blaming("messages", [&] { return served.tokenizer.state().chat_template.dialect().surely_thinks; }))
    chat.conversation.think = false;
  read_system(body["system"], chat);
  read_messages(body["messages"], chat);
  read_tools(body, chat);
  chat.read_thinking(body);
  return chat;
}

}  // namespace pestle::server::anthropic
