#include "server/protocols/responses/routes.hpp"

#include <array>
#include <utility>

#include "server/protocols/field_names.hpp"
#include "server/protocols/responses/items.hpp"
#include "server/protocols/responses/response_writer.hpp"
#include "server/protocols/responses/store.hpp"

namespace pestle::server::responses {
namespace {

void check_names(const Field& body) {
  static const FieldNames names{
      .owner = "a Responses request",
      .read = {"model",
               "input",
               "instructions",
               "previous_response_id",
               "store",
               "stream",
               "tools",
               "tool_choice",
               "parallel_tool_calls",
               "reasoning",
               "text",
               "max_output_tokens",
               "temperature",
               "top_p",
               "top_k",
               "min_p",
               "presence_penalty",
               "frequency_penalty",
               "repetition_penalty",
               "seed",
               "stop",
               "cache_salt",
               "chat_template_kwargs"},
      .harmless = {"client_metadata", "include", "max_tool_calls", "metadata", "prompt_cache_key",
                   "prompt_cache_options", "prompt_cache_retention", "safety_identifier", "service_tier",
                   "stream_options", "truncation", "user"},
      .unsupported = {{"background", "false"},
                      {"context_management", "[]"},
                      {"conversation", "", "previous_response_id"},
                      {"max_tokens", "", "max_output_tokens"},
                      {"messages", "", "input"},
                      {"moderation"},
                      {"n", "1"},
                      {"prompt", "", "instructions"},
                      {"response_format", "", "text.format"},
                      {"top_logprobs", "0", "/v1/chat/completions"}}};
  names.check(body);
}

JsonFields repeated_settings(const Field& body) {
  constexpr auto defaults = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"instructions", "null"},
      {"max_output_tokens", "null"},
      {"metadata", "{}"},
      {"parallel_tool_calls", "true"},
      {"previous_response_id", "null"},
      {"reasoning", "null"},
      {"store", "true"},
      {"temperature", "null"},
      {"text", R"({"format":{"type":"text"}})"},
      {"tool_choice", R"("auto")"},
      {"tools", "[]"},
      {"top_p", "null"},
  });
  JsonFields settings{{"truncation", "disabled"}};
  for (const auto& [name, fallback] : defaults)
    settings.emplace_back(name, JsonText::verbatim(body[name].json_text(fallback)));
  return settings;
}

Chat read_chat(const Field& body, Asked& asked) {
  check_names(body);
  Chat chat;
  read_input(body, chat);
  std::vector<text::Turn>& turns = chat.conversation.turns;
  if (body["store"].boolean().value_or(true)) asked.stored_input = turns;
  if (std::string instructions = body["instructions"].string_or(""); !instructions.empty())
    turns.insert(turns.begin(), {"system", {text::TextPart{std::move(instructions)}}});
  if (const Field variables = body["chat_template_kwargs"])
    chat.conversation.settings["chat_template_kwargs"] = variables.object();
  asked.tools = read_tools(body, chat);
  chat.read_thinking(body);
  return chat;
}

std::string_view id_in_path(const Call& call) {
  return call.exchange->path().substr(std::string_view("/v1/responses/").size());
}

}  // namespace

void create(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::decoder);
  Asked asked{repeated_settings(body)};
  const Chat chat = read_chat(body, asked);
  Order order{.stream = body["stream"].boolean().value_or(false)};
  GenerateOptions& options = order.request.options = read_generate_options(body, served->info.vocabulary);
  options.max_tokens = read_max_tokens(body, 1, std::nullopt);
  if (const Field format = body["text"]["format"]) options.json_schema = read_reply_format(format);
  set_chat(order.request, chat, *served, "input");
  answer(
      std::move(order), [&](const Outlet& outlet) { return make_writer(outlet, std::move(asked)); }, served,
      call);
}

void count_tokens(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::decoder);
  Asked asked;
  const std::size_t count = chat_tokens(read_chat(body, asked), *served, "input").size();
  call.respond({{"object", "response.input_tokens"}, {"input_tokens", count}});
}

void retrieve(const Call& call) {
  const auto response = Store::shared().find(id_in_path(call));
  if (!response) refuse_unstored(id_in_path(call), "");
  call.exchange->respond({200, "application/json", response->json});
}

void remove(const Call& call) {
  if (!Store::shared().remove(id_in_path(call))) refuse_unstored(id_in_path(call), "");
  call.respond({{"id", id_in_path(call)}, {"object", "response"}, {"deleted", true}});
}

}  // namespace pestle::server::responses
