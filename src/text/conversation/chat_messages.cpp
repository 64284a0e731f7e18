#include "text/conversation/chat_messages.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "base/error.hpp"
#include "text/conversation/picture_parts.hpp"

namespace pestle::text {
namespace {

constexpr auto roles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool", "function"});

/// Null if it is missing.
const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

const std::string& string_at(const Json& object, const char* key, std::string_view path) {
  const Json& value = member(object, key);
  if (!value.is_string()) reject_argument("{}.{} must be a string", path, key);
  return value.get_ref<const std::string&>();
}

/// Some clients' ids are numbers.
std::string label_text(const Json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// Templates print a tool whole, so a null would show where the plain form has nothing.
Json members_but(const Json& object, std::initializer_list<std::string_view> read) {
  Json::object_t kept;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (!value.is_null() && std::ranges::count(read, key) == 0) kept.emplace_back(key, value);
  }
  return kept;
}

PicturePart read_image_url(const Json& field, const std::string& part) {
  if (field.is_string()) return picture_from_url(field.get_ref<const std::string&>(), part, "image_url");
  return picture_from_url(string_at(field, "url", part + ".image_url"), part, "image_url");
}

void read_content(const Json& content, std::string_view path, Turn& turn) {
  if (content.is_string()) {
    turn.parts.emplace_back(TextPart{content});
    return;
  }
  if (!content.is_array()) reject_argument("{}.content must be a string or an array of parts", path);
  for (std::size_t i = 0; i < content.size(); ++i) {
    const std::string part = fmt::format("{}.content[{}]", path, i);
    const std::string& type = string_at(content[i], "type", part);
    if (type == "image_url") {
      turn.parts.emplace_back(read_image_url(member(content[i], "image_url"), part));
    } else if (type == "text" || type == "refusal") {
      turn.parts.emplace_back(TextPart{string_at(content[i], type.c_str(), part)});
    } else {
      reject_argument("{} has the type '{}', but a part must be text or image_url", part, type);
    }
  }
}

void read_calls(const Json& calls, std::string_view path, Turn& turn) {
  if (!calls.is_null() && !calls.is_array()) reject_argument("{}.tool_calls must be an array", path);
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const Json& function = member(calls[i], "function");
    const std::string& name = string_at(function, "name", fmt::format("{}.tool_calls[{}].function", path, i));
    turn.parts.emplace_back(CallPart{label_text(member(calls[i], "id")), name, member(function, "arguments"),
                                     members_but(calls[i], {"id", "type", "function"})});
  }
}

Turn read_message(const Json& message, const std::string& path) {
  if (!message.is_object()) reject_argument("{} must be an object", path);
  const std::string& role = string_at(message, "role", path);
  if (std::ranges::count(roles, role) == 0)
    reject_argument("{}.role must be system, developer, user, assistant or tool, not '{}'", path, role);
  for (const char* key : {"audio", "function_call"}) {
    if (!member(message, key).is_null()) reject_argument("{}.{} is not supported", path, key);
  }
  Turn turn{.role = role == "function" ? "tool" : role,
            .other_fields = members_but(
                message, {"role", "content", "tool_calls", "tool_call_id", "reasoning_content", "thinking"}),
            .id_path = path + ".tool_call_id"};
  if (turn.role == "tool")
    turn.parts.emplace_back(
        ResultPart{label_text(member(message, "tool_call_id")), label_text(member(message, "name"))});
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (const Json& thought = member(message, key); thought.is_string() && turn.all<ThinkingPart>().empty())
      turn.parts.emplace_back(ThinkingPart{thought});
  }
  const Json& content = member(message, "content");
  if (!content.is_null() || role == "user" || role == "system") {
    read_content(content, path, turn);
  } else if (const Json& refusal = member(message, "refusal"); refusal.is_string()) {
    turn.parts.emplace_back(TextPart{refusal});
  }
  read_calls(member(message, "tool_calls"), path, turn);
  return turn;
}

Json read_tool(const Json& tool) {
  if (!tool.is_object()) reject_argument("each of the tools must be an object with a function");
  Json kept = members_but(tool, {});
  if (kept.contains("function")) kept["function"] = read_tool(kept["function"]);
  return kept;
}

}  // namespace

Conversation read_chat_request(const Json& request) {
  const Json& messages = member(request, "messages");
  if (!messages.is_array() || messages.empty())
    reject_argument("messages must be an array of at least one message");
  const Json& tools = member(request, "tools");
  if (!tools.is_null() && !tools.is_array()) reject_argument("tools must be an array");

  Conversation conversation;
  for (const Json& message : messages)
    conversation.turns.push_back(
        read_message(message, fmt::format("messages[{}]", conversation.turns.size())));
  for (const Json& tool : tools) conversation.tools.push_back(read_tool(tool));
  if (member(request, "tool_choice") == "none") conversation.tools.clear();
  for (const char* key : {"documents", "add_generation_prompt", "chat_template", "chat_template_kwargs"}) {
    if (request.contains(key)) conversation.settings[key] = request[key];
  }
  const Json& continues = member(request, "continue_final_message");
  if (!continues.is_null() && !continues.is_boolean())
    reject_argument("continue_final_message must be true or false");
  conversation.continues = continues == true;
  return conversation;
}

}  // namespace pestle::text
