#include <fmt/core.h>

#include <algorithm>

#include "server/openai/order.hpp"

namespace pestle::server {
namespace {

/// The `function` of a tool, or of a choice of one.
Field function_of(const Field& tool) {
  if (tool["type"] && tool["type"].string() != "function") {
    tool["type"].refuse("must be function; no other kind of tool is supported", "unsupported_value");
  }
  return tool["function"];
}

Tool read_tool(const Field& function) {
  const std::string& name = function["name"].string();
  if (name.empty() || name.size() > limits::tool_name_bytes) {
    function["name"].refuse(fmt::format("must have from 1 to {} bytes", limits::tool_name_bytes));
  }
  return {.name = name,
          .parameters = function["parameters"] ? function["parameters"].object_text() : "",
          .strict = function["strict"].boolean().value_or(false)};
}

bool has_tool(const std::vector<Tool>& tools, const std::string& name) {
  return std::ranges::find(tools, name, &Tool::name) != tools.end();
}

std::vector<Tool> read_declared(const Field& list) {
  std::vector<Tool> tools;
  if (!list) return tools;
  if (list.size() > limits::tools) {
    list.refuse(fmt::format("has {} tools, but the limit is {}", list.size(), limits::tools));
  }
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field function = function_of(list.item(i));
    Tool tool = read_tool(function);
    tool.strict = tool.strict || list.item(i)["strict"].boolean().value_or(false);
    if (has_tool(tools, tool.name)) function["name"].refuse(fmt::format("repeats '{}'", tool.name));
    tools.push_back(std::move(tool));
  }
  return tools;
}

const Tool& find_chosen(const std::vector<Tool>& declared, const Field& choice) {
  const Field name = function_of(choice)["name"];
  const auto found = std::ranges::find(declared, name.string(), &Tool::name);
  if (found == declared.end())
    name.refuse(fmt::format("is '{}', which is not among the tools", name.string()));
  return *found;
}

std::vector<Tool> find_allowed(const std::vector<Tool>& declared, const Field& list) {
  std::vector<Tool> allowed;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Tool& tool = find_chosen(declared, list.item(i));
    if (!has_tool(allowed, tool.name)) allowed.push_back(tool);
  }
  return allowed;
}

void apply_mode(ChatFormat& format, const Field& mode) {
  if (mode.string() == "none") {
    format.tools.clear();
  } else if (mode.string() == "required") {
    if (format.tools.empty()) mode.refuse("is required, but there are no tools");
    format.require_call = true;
  } else if (mode.string() != "auto") {
    mode.refuse("must be none, auto, required, or an object that names a function");
  }
}

}  // namespace

ChatFormat read_tools(const Field& body) {
  ChatFormat format{.tools = read_declared(body["tools"]),
                    .parallel_calls = body["parallel_tool_calls"].boolean().value_or(true)};
  const Field choice = body["tool_choice"];
  if (choice.is_string()) {
    apply_mode(format, choice);
  } else if (choice["type"].equals(R"("allowed_tools")")) {
    format.tools = find_allowed(format.tools, choice["allowed_tools"]["tools"]);
    format.only_listed = true;
    apply_mode(format, choice["allowed_tools"]["mode"]);
  } else if (choice) {
    format = {.tools = {find_chosen(format.tools, choice)}, .require_call = true, .parallel_calls = false};
  }
  return format;
}

}  // namespace pestle::server
