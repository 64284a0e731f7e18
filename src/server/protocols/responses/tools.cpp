#include "server/protocols/responses/tools.hpp"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "server/protocols/field_names.hpp"

namespace pestle::server::responses {
namespace {

std::string qualified(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : fmt::format("{}__{}", space, name);
}

/// A regular expression is enforced. A Lark grammar is only shown to the model.
void declare_custom(const Field& format, ToolDeclaration& tool) {
  Json input{{"type", "string"}};
  if (format["type"].equals(R"("grammar")")) {
    const std::string& definition = format["definition"].string();
    if (format["syntax"].string() == "regex") {
      input["pattern"] = fmt::format("^(?:{})$", definition);
      tool.strict = true;
    } else {
      input["description"] = "It follows this grammar:\n" + definition;
    }
  }
  tool.parameters = {{"type", "object"}, {"properties", {{"input", input}}}, {"required", {"input"}}};
}

void read_tool(const Field& tool, const std::string& space, Chat& chat, ToolIdentities& identities) {
  refuse_if_set(tool, {"function", "", "name and parameters beside the type"});
  const std::string& type = tool["type"].string();
  if (type == "namespace") {
    if (!space.empty()) tool.refuse("is a namespace inside another");
    for (const Field& inner : tool["tools"].items())
      read_tool(inner, tool["name"].string(), chat, identities);
    return;
  }
  if (type != "function" && type != "custom") refuse_hosted_tool(tool);
  ToolDeclaration declared = ToolDeclaration::read(tool);
  if (type == "custom") declare_custom(tool["format"], declared);
  const std::string name = std::exchange(declared.name, qualified(space, declared.name));
  chat.add_tool(declared, tool["name"]);
  identities[declared.name] = {name, space, type == "custom"};
}

std::string chosen_name(const Field& choice) {
  const std::string& type = choice["type"].string();
  if (type != "function" && type != "custom") refuse_hosted_tool(choice);
  return function_name(choice);
}

void read_choice(const Field& choice, Chat& chat) {
  if (choice.is_string()) return chat.choose_tools(choice);
  if (choice["type"].string() != "allowed_tools") return chat.force_tool(chosen_name(choice), choice["name"]);
  std::vector<std::string> names;
  for (const Field& tool : choice["tools"].items()) names.push_back(chosen_name(tool));
  chat.allow_tools(names, choice["tools"]);
  chat.choose_tools(choice["mode"]);
}

}  // namespace

ToolIdentities read_tools(const Field& body, Chat& chat) {
  ToolIdentities identities;
  std::vector<Field> lists{body["tools"]};
  for (std::size_t i = 0; body["input"].is_array() && i < body["input"].size(); ++i) {
    const Field item = body["input"].item(i);
    if (item["type"].string_or("") == "additional_tools") lists.push_back(item["tools"]);
  }
  for (const Field& list : lists) {
    for (const Field& tool : list.items()) read_tool(tool, "", chat, identities);
  }
  chat.format.parallel_calls = body["parallel_tool_calls"].boolean().value_or(true);
  if (const Field choice = body["tool_choice"]) read_choice(choice, chat);
  return identities;
}

std::string function_name(const Field& reference) {
  return qualified(reference["namespace"].string_or(""), reference["name"].string());
}

Json custom_arguments(const std::string& input) { return {{"input", input}}; }

std::string custom_input(const std::string& arguments) {
  const nlohmann::json object = nlohmann::json::parse(arguments, nullptr, false);
  const bool is_one_string = object.is_object() && object.size() == 1 && object.front().is_string();
  return is_one_string ? object.front().get<std::string>() : arguments;
}

}  // namespace pestle::server::responses
