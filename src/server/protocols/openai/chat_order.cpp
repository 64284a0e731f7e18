#include <fmt/core.h>

#include "server/protocols/field_names.hpp"
#include "server/protocols/openai/orders.hpp"
#include "server/protocols/openai/request_names.hpp"
#include "text/conversation/chat_messages.hpp"

namespace pestle::server {
namespace {

void refuse_unshown_documents(const Field& documents, const Tokenizer& tokenizer) {
  if (!documents || documents.equals("[]")) return;
  if (tokenizer.chat_template().value_or("documents").find("documents") != std::string::npos) return;
  documents.refuse("is not read by this model's chat template; put their text in a message",
                   "unsupported_parameter");
}

/// The `function` of a tool, or of a choice of one.
Field function_of(const Field& tool) {
  if (tool["type"] && tool["type"].string() != "function") {
    tool["type"].refuse("must be function; no other kind of tool is supported", "unsupported_value");
  }
  return tool["function"];
}

void read_tool_choice(const Field& choice, Chat& chat) {
  if (choice.is_string()) {
    chat.choose_tools(choice);
  } else if (choice["type"].equals(R"("allowed_tools")")) {
    const Field list = choice["allowed_tools"]["tools"];
    std::vector<std::string> names(list.size());
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = function_of(list.item(i))["name"].string();
    chat.allow_tools(names, list);
    chat.choose_tools(choice["allowed_tools"]["mode"]);
  } else if (choice) {
    const Field name = function_of(choice)["name"];
    chat.force_tool(name.string(), name);
  }
}

}  // namespace

void read_function_tools(const Field& list, Chat& chat) {
  for (const Field& tool : list.items()) {
    const Field function = function_of(tool);
    ToolDeclaration declared = ToolDeclaration::read(function);
    if (tool["strict"].boolean() == true) declared.strict = true;
    chat.add_tool(declared, function["name"]);
  }
}

Chat read_chat(const Field& body, const ServedModel& served) {
  refuse_if_set(body, {"add_special_tokens", "false"});
  refuse_unshown_documents(body["documents"], served.tokenizer);
  Chat chat{.format = {.parallel_calls = body["parallel_tool_calls"].boolean().value_or(true)}};
  read_function_tools(body["tools"], chat);
  read_tool_choice(body["tool_choice"], chat);
  if (body["messages"].size() == 0) body["messages"].refuse("must hold at least one message");
  // With the tools as the request has them, since templates print them whole.
  chat.conversation = blaming("messages", [&] { return text::read_chat_request(body.object()); });
  chat.read_thinking(body);
  return chat;
}

Order read_chat_order(const Field& body, const ServedModel& served) {
  check_chat_names(body);
  refuse_if_set(body, {"echo", "false", "/v1/completions"});
  Order order = read_shared_options(body, served);
  Request& request = order.request;
  request.options.max_tokens = read_max_tokens(body, 1, std::nullopt);
  const int likeliest = body["top_logprobs"].integer(0, limits::top_logprobs).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    request.logprobs = likeliest;
  } else if (likeliest > 0) {
    body["top_logprobs"].refuse("needs logprobs to be true");
  }
  set_chat(request, read_chat(body, served), served, "messages");
  return order;
}

}  // namespace pestle::server
