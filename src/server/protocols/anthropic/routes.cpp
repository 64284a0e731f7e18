#include "server/protocols/anthropic/routes.hpp"

#include <utility>

#include "server/protocols/anthropic/messages.hpp"
#include "server/protocols/field_names.hpp"

namespace pestle::server::anthropic {
namespace {

Field checked_body(const Call& call) {
  static const FieldNames names{
      .owner = "a Messages request",
      .read = {"model", "messages", "system", "max_tokens", "stream", "tools", "tool_choice", "thinking",
               "output_config", "output_format", "stop_sequences", "temperature", "top_p", "top_k", "seed",
               "cache_salt", "thread"},
      .harmless = {"metadata", "cache_control", "context_management", "service_tier", "inference_geo",
                   "speed", "betas"},
      .unsupported = {{"container"},
                      {"mcp_servers", "[]"},
                      {"n", "1"},
                      {"response_format", "", "output_config.format"},
                      {"stop", "[]", "stop_sequences"}}};
  Field body = call.body();
  names.check(body);
  // Clients take this for a thread that has expired, and send the whole conversation.
  if (body["thread"]["type"].string_or("create") != "create")
    throw Refusal(404, "the server keeps no threads; send the whole conversation", "thread_not_found",
                  "thread");
  return body;
}

}  // namespace

void create(const Call& call) {
  const Field body = checked_body(call);
  const Lease served = call.model_for(body, ModelKind::decoder);
  Order order{.stream = body["stream"].boolean().value_or(false)};
  GenerateOptions& options = order.request.options = read_generate_options(body, served->info.vocabulary);
  options.max_tokens = read_max_tokens(body, 0, std::nullopt);
  options.stop = read_stop_strings(body["stop_sequences"]);
  if (const Field format = body["output_format"] ? body["output_format"] : body["output_config"]["format"])
    options.json_schema = read_reply_format(format);
  set_chat(order.request, read_chat(body, *served), *served, "messages");
  answer(std::move(order), make_writer, served, call);
}

void count_tokens(const Call& call) {
  const Field body = checked_body(call);
  const Lease served = call.model_for(body, ModelKind::decoder);
  call.respond({{"input_tokens", chat_tokens(read_chat(body, *served), *served, "messages").size()}});
}

}  // namespace pestle::server::anthropic
