#include <fmt/core.h>

#include <array>

#include "server/openai/field_names.hpp"
#include "server/openai/order.hpp"
#include "server/openai/refusal.hpp"
#include "server/openai/request_names.hpp"

namespace pestle::server {
namespace {

constexpr auto template_fields =
    std::to_array<std::string_view>({"messages", "tools", "tool_choice", "documents", "add_generation_prompt",
                                     "continue_final_message", "chat_template", "chat_template_kwargs"});

void refuse_unshown_documents(const Field& documents, const Tokenizer& tokenizer) {
  if (!documents || documents.equals("[]")) return;
  if (tokenizer.chat_template().value_or("").find("documents") != std::string::npos) return;
  documents.refuse("is not read by this model's chat template; put their text in a message",
                   "unsupported_parameter");
}

}  // namespace

std::vector<TokenId> read_chat_prompt(const Field& body, const Model& model, std::size_t max_tokens) {
  if (!model.tokenizer().has_chat_template()) {
    throw Refusal(400,
                  "the model has no chat template; use /v1/completions, or start the server with "
                  "--chat-template FILE",
                  "no_chat_template", "messages");
  }
  refuse_if_set(body, {"add_special_tokens", "false"});
  refuse_unshown_documents(body["documents"], model.tokenizer());
  const Field messages = body["messages"];
  if (messages.size() == 0) messages.refuse("must hold at least one message");
  if (messages.size() > limits::messages) {
    messages.refuse(fmt::format("has {} messages, but the limit is {}", messages.size(), limits::messages));
  }
  const ChatOptions options{.adapt_to_template = true, .max_tokens = max_tokens};
  return blaming("messages", [&] {
    return model.tokenizer().chat_prompt_from_json(body.object_text(template_fields), options).ids;
  });
}

Order read_chat_order(const Field& body, const Model& model) {
  check_chat_names(body);
  refuse_if_set(body, {"echo", "false", "/v1/completions"});
  Order order = read_shared_options(body, model);
  Request& request = order.request;
  request.options.max_tokens = read_max_tokens(body, 1, std::nullopt);
  const int likeliest = body["top_logprobs"].integer(0, limits::top_logprobs).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    request.logprobs = likeliest;
  } else if (likeliest > 0) {
    body["top_logprobs"].refuse("needs logprobs to be true");
  }
  request.chat = read_tools(body);
  request.prompts = {fitting_prompt(model.info().context,
                                    [&](std::size_t most) { return read_chat_prompt(body, model, most); })};
  return order;
}

}  // namespace pestle::server
