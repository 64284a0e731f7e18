#include <fmt/core.h>

#include "server/protocols/field_names.hpp"
#include "server/protocols/infill.hpp"
#include "server/protocols/openai/orders.hpp"
#include "server/protocols/openai/request_names.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

constexpr int default_max_tokens = 16;

/// Each of the results is a string or an array of ids.
std::vector<Field> split_prompts(const Field& prompt, int choices) {
  if (prompt.is_string()) return {prompt};
  if (!prompt.is_array()) prompt.refuse_type("a string, an array of token ids, or an array of either");
  if (prompt.size() == 0) prompt.refuse("must not be an empty array");
  if (prompt.item(0).is_number()) return {prompt};
  if (prompt.size() * choices > limits::replies) {
    prompt.refuse(fmt::format("has {} prompts and n is {}, but the limit is {} replies to one request",
                              prompt.size(), choices, limits::replies));
  }
  std::vector<Field> prompts;
  prompts.reserve(prompt.size());
  for (std::size_t i = 0; i < prompt.size(); ++i) prompts.push_back(prompt.item(i));
  return prompts;
}

std::vector<TokenId> read_ids(const Field& prompt, const Model& model, bool add_special_tokens,
                              std::size_t max_tokens) {
  if (prompt.is_string()) {
    return blaming(prompt.path(),
                   [&] { return model.tokenizer().encode(prompt.string(), add_special_tokens, max_tokens); });
  }
  if (!prompt.is_array()) prompt.refuse_type("a string or an array of token ids");
  if (prompt.size() == 0) prompt.refuse("must not be an empty array");
  return prompt.token_ids(model.info().vocabulary);
}

/// Adds what every choice repeats of the last prompt. `cause` is the field that asks for it.
void count_echo(Order& order, const Field& cause) {
  const Request& request = order.request;
  if (!order.echoes.empty()) order.echoed_bytes += order.echoes.back().size() * request.choices;
  if (request.prompt_logprobs || order.return_token_ids) {
    const std::size_t alternatives = request.prompt_logprobs ? request.logprobs.value_or(0) : 0;
    order.echoed_tokens += request.prompts.back().size() * (1 + alternatives) * request.choices;
  }
  const auto require = [&](std::size_t count, std::size_t limit, std::string_view what) {
    if (count <= limit) return;
    cause.refuse(
        fmt::format("would repeat more than the limit of {} {}; lower n, or send less at once", limit, what));
  };
  require(order.echoed_bytes, limits::echoed_bytes, "bytes of the prompts");
  require(order.echoed_tokens, limits::echoed_tokens, "tokens of the prompts and alternatives to them");
}

}  // namespace

Order read_shared_options(const Field& body, const ServedModel& served) {
  Order order;
  order.request.options = read_generate_options(body, served.info.vocabulary);
  order.request.choices = body["n"].integer(1, limits::choices).value_or(1);
  const std::string all_choices = std::to_string(order.request.choices);
  refuse_if_set(body, {.name = "best_of", .neutral = all_choices});
  order.stream = body["stream"].boolean().value_or(false);
  order.include_usage = body["stream_options"]["include_usage"].boolean().value_or(false);
  order.return_token_ids = body["return_token_ids"].boolean().value_or(false);
  return order;
}

Order read_completion_order(const Field& body, const ServedModel& served) {
  const Model& model = *served.model;
  check_completion_names(body);
  refuse_if_set(body, {"tools", "[]", "/v1/chat/completions"});
  refuse_if_set(body, {"top_logprobs", "0", "logprobs"});
  Order order = read_shared_options(body, served);
  Request& request = order.request;
  request.options.max_tokens = read_max_tokens(body, 0, default_max_tokens);
  request.logprobs = body["logprobs"].integer(0, limits::top_logprobs);
  const bool echo = body["echo"].boolean().value_or(false);
  request.prompt_logprobs = echo && request.logprobs;

  const bool add_special_tokens = body["add_special_tokens"].boolean().value_or(true);
  const std::string suffix = body["suffix"].string_or("");
  if (echo && !suffix.empty()) body["echo"].refuse("cannot be given together with suffix");
  for (const Field& prompt : split_prompts(body["prompt"], request.choices)) {
    if (suffix.empty()) {
      request.prompts.push_back(fitting_prompt(model.info().context, [&](std::size_t most) {
        return read_ids(prompt, model, add_special_tokens, most);
      }));
    } else {
      add_infill(request, {prompt.string(), suffix}, served, "suffix");
    }
    const std::vector<TokenId>& ids = request.prompts.back();
    if (echo) order.echoes.push_back(prompt.is_string() ? prompt.string() : model.tokenizer().decode(ids));
    count_echo(order, body[echo ? "echo" : "return_token_ids"]);
  }
  return order;
}

}  // namespace pestle::server
