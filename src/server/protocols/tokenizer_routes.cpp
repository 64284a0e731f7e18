#include "server/protocols/tokenizer_routes.hpp"

#include <algorithm>

#include "server/protocols/openai/orders.hpp"
#include "server/protocols/openai/request_names.hpp"

namespace pestle::server {

void tokenize(const Call& call) {
  const Field body = call.body();
  const Lease served =
      call.model_for(body, body["messages"] ? std::optional(ModelKind::decoder) : std::nullopt);
  body["messages"] ? check_chat_names(body) : check_tokenize_names(body);
  if (body["messages"])
    return call.respond({{"tokens", chat_tokens(read_chat(body, *served), *served, "messages")}});
  const std::size_t most = std::max<std::size_t>(limits::tokenized, served->info.context);
  // llama.cpp has other names, and adds no special tokens unless asked.
  const bool has_content = body["content"] && !body["prompt"];
  const Field text = body[has_content ? "content" : "prompt"];
  const Field special = body[body["add_special"] ? "add_special" : "add_special_tokens"];
  const bool add_special_tokens = special.boolean().value_or(!has_content);
  const auto encode = [&] { return served->tokenizer.encode(text.string(), add_special_tokens, most); };
  call.respond({{"tokens", blaming(text.path(), encode)}});
}

void detokenize(const Call& call) {
  const Field body = call.body();
  check_detokenize_names(body);
  const Lease served = call.model_for(body);
  call.respond({{"prompt", served->tokenizer.decode(body["tokens"].token_ids(served->info.vocabulary))}});
}

void tokenizer_info(const Call& call) {
  const Field body = Field::parse(call.exchange->body().empty() ? "{}" : call.exchange->body());
  check_tokenizer_info_names(body);
  const Lease served = call.model_for(body);
  const Tokenizer& tokenizer = served->tokenizer;
  JsonFields fields;
  for (const std::string_view name : {"eos_token", "bos_token", "pad_token"}) {
    fields.emplace_back(name, tokenizer.named_token(name));
  }
  fields.emplace_back("chat_template", tokenizer.chat_template());
  call.respond(fields);
}

}  // namespace pestle::server
