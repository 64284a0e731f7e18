#include "text/tools/adapt_request.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "formats/json.hpp"
#include "formats/lone_surrogates.hpp"
#include "text/tools/result_order.hpp"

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

/// A string, or else text parts with nothing but their type and text.
Json plain_content(const Json& content, std::string_view path) {
  if (content.is_string()) return content;
  if (!content.is_array()) reject_argument("{}.content must be a string or an array of text parts", path);
  Json parts = Json::array();
  for (std::size_t i = 0; i < content.size(); ++i) {
    const std::string part = fmt::format("{}.content[{}]", path, i);
    const std::string& type = string_at(content[i], "type", part);
    if (type != "text" && type != "refusal") {
      reject_argument("{} has the type '{}', but the model takes only text", part, type);
    }
    parts.push_back({{"type", "text"}, {"text", string_at(content[i], type.c_str(), part)}});
  }
  return parts.empty() ? Json("") : parts;
}

/// Makes the content of `message` one string, in which each part starts a line.
std::string& joined_content(Json& message) {
  Json& content = message["content"];
  if (content.is_array()) {
    std::string text;
    for (const Json& part : content) text.append(part["text"].get_ref<const std::string&>()).append("\n");
    text.pop_back();
    content = std::move(text);
  }
  return content.get_ref<std::string&>();
}

bool is_blank(const Json& value) {
  return value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty());
}

/// An object, unless they are text that holds none, as after a call that was cut off.
Json unquoted_arguments(const Json& arguments) {
  if (is_blank(arguments)) return Json::object();
  if (!arguments.is_string()) return arguments;
  try {
    Json parsed = parse_json(without_lone_surrogates(arguments.get_ref<const std::string&>()), "arguments");
    return parsed.is_object() ? parsed : arguments;
  } catch (const Error&) {
    return arguments;
  }
}

std::string quoted_arguments(const Json& arguments) {
  if (is_blank(arguments)) return "{}";
  return arguments.is_string() ? arguments.get<std::string>() : arguments.dump();
}

std::string written_call(const std::string& name, const std::string& arguments, CallForm form) {
  if (form == CallForm::llama3) return fmt::format(R"({{"name": {}, "parameters": {}}})", name, arguments);
  return fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", markup::open_call, name, arguments,
                     markup::close_call);
}

void add_line(std::string& lines, std::string_view line) {
  lines.append(lines.empty() ? "" : "\n").append(line);
}

void check_calls(const Json& calls, std::string_view path) {
  if (!calls.is_null() && !calls.is_array()) reject_argument("{}.tool_calls must be an array", path);
  for (std::size_t i = 0; i < calls.size(); ++i)
    string_at(member(calls[i], "function"), "name", fmt::format("{}.tool_calls[{}].function", path, i));
}

/// Keeps the calls with these indices, in that order.
void adapt_calls(Json& message, const std::vector<std::size_t>& order, const Dialect& dialect) {
  Json calls = std::exchange(message["tool_calls"], Json::array());
  for (const std::size_t i : order) {
    const std::string name = calls[i]["function"]["name"].dump();
    Json& arguments = calls[i]["function"]["arguments"];
    if (dialect.writes_calls) {
      arguments =
          dialect.quoted_arguments ? Json(quoted_arguments(arguments)) : unquoted_arguments(arguments);
      message["tool_calls"].push_back(std::move(calls[i]));
    } else {
      add_line(joined_content(message), written_call(name, quoted_arguments(arguments), dialect.form));
    }
  }
  if (message["tool_calls"].empty()) message.erase("tool_calls");
}

void adapt_message(Json& message, std::string_view path, const Dialect& dialect) {
  if (!message.is_object()) reject_argument("{} must be an object", path);
  const std::string role = string_at(message, "role", path);
  if (std::ranges::count(roles, role) == 0) {
    reject_argument("{}.role must be system, developer, user, assistant or tool, not '{}'", path, role);
  }
  for (const char* key : {"audio", "function_call"}) {
    if (!member(message, key).is_null()) reject_argument("{}.{} is not supported", path, key);
  }
  if (role == "developer" && !dialect.knows_developer) message["role"] = "system";
  if (role == "function") message["role"] = "tool";
  const bool silent = member(message, "content").is_null() && role != "user" && role != "system";
  const Json& refusal = member(message, "refusal");
  message["content"] =
      silent ? (refusal.is_string() ? refusal : "") : plain_content(member(message, "content"), path);
  if (!dialect.roles_with_parts.contains(message["role"].get<std::string>())) joined_content(message);
  check_calls(member(message, "tool_calls"), path);
}

/// Some clients' ids are numbers.
std::string label_text(const Json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

ToolTurn tool_turn_of(const Json& message) {
  ToolTurn turn;
  for (const Json& call : member(message, "tool_calls"))
    turn.calls.push_back({label_text(member(call, "id")), label_text(call["function"]["name"])});
  if (message["role"] == "tool")
    turn.result = {label_text(member(message, "tool_call_id")), label_text(member(message, "name"))};
  return turn;
}

Json adapt_messages(Json messages, const Dialect& dialect) {
  std::vector<ToolTurn> turns;
  for (Json& message : messages) {
    adapt_message(message, fmt::format("messages[{}]", turns.size()), dialect);
    turns.push_back(tool_turn_of(message));
  }
  Json ordered = Json::array();
  for (const auto& [index, calls] : order_results(turns)) {
    adapt_calls(messages[index], calls, dialect);
    ordered.push_back(std::move(messages[index]));
  }
  return ordered;
}

/// Tools' results become the user's words, with those in a row as one turn.
Json with_results_as_text(Json messages, AdaptedRequest& adapted) {
  Json turns = Json::array();
  bool after_result = false;
  for (Json& message : messages) {
    const bool is_result = message["role"] == "tool";
    if (!is_result) {
      turns.push_back(std::move(message));
    } else {
      if (!after_result) turns.push_back({{"role", "user"}, {"content", ""}});
      std::string& content = joined_content(turns.back());
      const auto add_tag = [&](std::string_view tag) {
        add_line(content, tag);
        adapted.additions[turns.size() - 1].push_back({content.size() - tag.size(), content.size()});
      };
      add_tag(markup::open_result);
      add_line(content, joined_content(message));
      add_tag(markup::close_result);
    }
    after_result = is_result;
  }
  return turns;
}

/// Turns for each call of `message`, each followed by its result.
void add_call_by_call(Json message, Json::array_t results, Json& turns) {
  Json calls = std::exchange(message["tool_calls"], Json::array());
  for (std::size_t i = 0; i < std::max(calls.size(), results.size()); ++i) {
    if (i < calls.size()) {
      message["tool_calls"].push_back(std::move(calls[i]));
      turns.push_back(std::exchange(message, Json{{"role", "assistant"}, {"content", ""}}));
    }
    if (i < results.size()) turns.push_back(std::move(results[i]));
  }
}

Json with_one_call_a_turn(Json messages) {
  Json turns = Json::array();
  for (std::size_t next = 0; next < messages.size();) {
    Json& message = messages[next++];
    if (member(message, "tool_calls").size() < 2) {
      turns.push_back(std::move(message));
      continue;
    }
    Json::array_t results;
    while (next < messages.size() && messages[next]["role"] == "tool")
      results.push_back(std::move(messages[next++]));
    add_call_by_call(std::move(message), std::move(results), turns);
  }
  return turns;
}

void complete_tool(Json& tool) {
  if (!tool.contains("function")) return;
  Json& function = tool["function"];
  if (!function.contains("description")) function["description"] = "";
  if (!function.contains("parameters"))
    function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
}

/// Templates print a tool whole, so a null would show where the plain form has nothing.
Json without_nulls(const Json& tool) {
  if (!tool.is_object()) reject_argument("each of the tools must be an object with a function");
  Json::object_t kept;
  for (const auto& [key, value] : tool.get_ref<const Json::object_t&>()) {
    if (!value.is_null()) kept.emplace_back(key, key == "function" ? without_nulls(value) : value);
  }
  return kept;
}

/// Into the first message, as not every template takes a system message.
void describe_tools(const Json& tools, Json& first_message, CallForm form,
                    std::vector<ByteRange>& additions) {
  std::string description = "You can call these functions:\n";
  for (const Json& tool : tools) description += member(tool, "function").dump() + '\n';
  description += "\nTo call one, answer in this form:\n" + written_call("\"NAME\"", "{...}", form);
  std::string& content = joined_content(first_message);
  if (first_message["role"] != "user") {
    content += "\n\n" + description;
    additions.push_back({content.size() - description.size(), content.size()});
    return;
  }
  description += "\n\n";
  content.insert(0, description);
  for (ByteRange& part : additions) part = {part.begin + description.size(), part.end + description.size()};
  additions.insert(additions.begin(), {0, description.size()});
}

}  // namespace

AdaptedRequest adapt_request(std::string_view request, const Dialect& dialect) {
  Json body = parse_json(request, "chat request");
  if (!member(body, "messages").is_array() || body["messages"].empty()) {
    reject_argument("messages must be an array of at least one message");
  }
  Json& tools = body["tools"];
  if (!tools.is_null() && !tools.is_array()) reject_argument("tools must be an array");
  for (Json& tool : tools) {
    tool = without_nulls(tool);
    if (dialect.needs_whole_tools) complete_tool(tool);
  }
  const bool has_tools = !tools.empty() && member(body, "tool_choice") != "none";

  Json& messages = body["messages"];
  messages = adapt_messages(std::move(messages), dialect);
  AdaptedRequest adapted;
  if (dialect.one_call_a_turn) messages = with_one_call_a_turn(std::move(messages));
  if (!dialect.writes_calls && !dialect.shows_tools)
    messages = with_results_as_text(std::move(messages), adapted);
  if (has_tools && !dialect.shows_tools)
    describe_tools(tools, messages[0], dialect.form, adapted.additions[0]);
  if (!has_tools || !dialect.shows_tools) body.erase("tools");
  adapted.body = body.dump();
  return adapted;
}

}  // namespace pestle::text
