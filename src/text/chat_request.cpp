#include "text/chat_request.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/template.hpp"

namespace pestle::text {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Text;
using jinja::Value;

constexpr std::string_view request_origin = "chat request";

/// Templates build their own tokens from these, as in `'<|' + role + '|>'`, so they are not users' text.
constexpr auto standard_roles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "tool", "function", "ipython", "observation"});

std::string_view json_type_of(const Value& value) {
  if (value.is_undefined()) return "missing";
  if (value.is_none()) return "null";
  if (value.is_string()) return "a string";
  if (value.is_list()) return value.truthy() ? "an array" : "empty";
  if (value.is_dict()) return "an object";
  return value.kind() == Value::Kind::boolean ? "a boolean" : "a number";
}

void require(bool holds, std::string_view field, std::string_view expected, const Value& found) {
  if (!holds) fail("{}: {} must be {}, but it is {}", request_origin, field, expected, json_type_of(found));
}

/// Undefined if it is missing or null.
Value field_of(const Value& object, std::string_view name) {
  const Value* found = object.as_dict().find(name);
  return found != nullptr && !found->is_none() ? *found : Value();
}

void require_objects(const Value& list, std::string_view field) {
  if (list.is_undefined() || list.is_none()) return;
  require(list.is_list(), field, "an array", list);
  for (std::size_t i = 0; i < list.length(); ++i) {
    require(list.as_list()[i].is_dict(), fmt::format("{}[{}]", field, i), "an object", list.as_list()[i]);
  }
}

void check_message(const Value& message, const std::string& field) {
  const Value role = field_of(message, "role");
  require(role.is_string(), field + ".role", "a string", role);
  // Some templates take a tool's result as any JSON value.
  const Value content = field_of(message, "content");
  require(!content.is_number() || role.bytes() == "tool", field + ".content", "a string or an array of parts",
          content);
  require_objects(field_of(message, "tool_calls"), field + ".tool_calls");
}

/// transformers drops null fields, and offers a message's reasoning under both names that templates read.
Value normalized(const Value& message) {
  Value reasoning;
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    if (reasoning.is_undefined()) reasoning = field_of(message, name);
  }
  Dict fields;
  if (!reasoning.is_undefined()) fields.set("thinking", reasoning);
  for (const auto& [name, value] : message.as_dict().entries()) {
    if (!value.is_none()) fields.set(name, value);
  }
  if (!reasoning.is_undefined()) fields.set("reasoning_content", reasoning);
  const Value role = field_of(message, "role");
  if (std::ranges::count(standard_roles, role.bytes()) > 0) fields.set("role", Value::string(role.bytes()));
  return Value::dict(std::move(fields));
}

Value read_messages(const Value& messages) {
  require(messages.is_list() && messages.truthy(), "messages", "an array of at least one message", messages);
  require_objects(messages, "messages");
  List result;
  for (const Value& message : messages.as_list().items()) {
    check_message(message, fmt::format("messages[{}]", result.size()));
    result.add(normalized(message));
  }
  return Value::list(std::move(result));
}

Dict default_variables(const Value& messages, const SpecialTokens& special_tokens) {
  Dict variables;
  for (const auto& [name, token] : special_tokens) variables.set(name, Value::string(token));
  variables.set("messages", read_messages(messages));
  variables.set("tools", Value::none());
  variables.set("documents", Value::none());
  variables.set("add_generation_prompt", Value::boolean(true));
  return variables;
}

/// The settings that may stand in the body as well as in `chat_template_kwargs`.
constexpr auto request_settings = std::to_array<std::string_view>(
    {"tools", "documents", "add_generation_prompt", "continue_final_message", "chat_template"});

void check_variable(std::string_view name, const Value& value, const std::string& field) {
  if (name == "tools" || name == "documents") require_objects(value, field);
  if (name == "add_generation_prompt" || name == "continue_final_message")
    require(value.kind() == Value::Kind::boolean, field, "a boolean", value);
  if (name == "messages")
    fail("{}: {} is not allowed; give messages at the top level", request_origin, field);
  if (name == "chat_template")
    fail("{}: {} is not supported; use --chat-template FILE", request_origin, field);
}

Value pictures_and_text(std::size_t pictures, const Value& text) {
  List parts;
  for (std::size_t i = 0; i <= pictures; ++i) {
    Dict part;
    part.set("type", Value::string(i < pictures ? "image" : "text"));
    if (i == pictures) part.set("text", text);
    parts.add(Value::dict(std::move(part)));
  }
  return Value::list(std::move(parts));
}

}  // namespace

Dict chat_variables(std::span<const Message> messages, const SpecialTokens& special_tokens,
                    Contents contents) {
  List list;
  for (const Message& message : messages) {
    utf8::require_valid(message.role, fmt::format("messages[{}].role", list.size()));
    utf8::require_valid(message.content, fmt::format("messages[{}].content", list.size()));
    Dict fields;
    fields.set("role", Value::string(Text(message.role, true)));
    const Value text = Value::string(Text(message.content, true));
    const bool is_plain = contents == Contents::texts && message.pictures.empty();
    fields.set("content", is_plain ? text : pictures_and_text(message.pictures.size(), text));
    list.add(Value::dict(std::move(fields)));
  }
  return default_variables(Value::list(std::move(list)), special_tokens);
}

Dict chat_variables(std::string_view request, const SpecialTokens& special_tokens) {
  const Value body = jinja::from_json(request, request_origin, true);
  require(body.is_dict(), "the body", "an object with \"messages\"", body);
  Dict variables = default_variables(field_of(body, "messages"), special_tokens);
  for (const std::string_view name : request_settings) {
    const Value value = field_of(body, name);
    if (value.is_undefined()) continue;
    check_variable(name, value, std::string(name));
    variables.set(name, value);
  }

  const Value extra = field_of(body, "chat_template_kwargs");
  if (extra.is_undefined()) return variables;
  require(extra.is_dict(), "chat_template_kwargs", "an object", extra);
  for (const auto& [key, value] : extra.as_dict().entries()) {
    const std::string_view name = key.bytes();
    check_variable(name, value, fmt::format("chat_template_kwargs.{}", name));
    const bool is_token =
        value.is_string() && (is_standard_token_name(name) || special_tokens.contains(name));
    variables.set(key, is_token ? Value::string(value.bytes()) : value);
  }
  return variables;
}

}  // namespace pestle::text
