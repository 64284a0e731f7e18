#include "server/routes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/memory_caps.hpp"
#include "server/errors.hpp"
#include "server/kind_words.hpp"
#include "server/openai/answer.hpp"
#include "server/openai/encoding.hpp"
#include "server/openai/refusal.hpp"
#include "server/openai/request_names.hpp"

namespace pestle::server {
namespace {

constexpr std::string_view model_path = "/v1/models/";

struct Call {
  ModelSet& models;
  const std::shared_ptr<Exchange>& exchange;
  AnswerThread& answer_thread;

  /// The one that `body` names, or else the first of the wanted kind.
  Lease model_for(const Field& body, std::optional<ModelKind> kind = {}) const {
    const Field name = body["model"];
    return models.lease(*exchange, name ? std::string_view(name.string()) : "", kind);
  }

  void respond(const JsonFields& fields) const {
    exchange->respond({200, "application/json", JsonText::object(fields).text()});
  }
};

void chat(const Call& call) {
  const Field body = Field::parse(call.exchange->body());
  const Lease served = call.model_for(body, ModelKind::decoder);
  answer(read_chat_order(body, *served->model), make_chat_writer, served, call.exchange, call.answer_thread);
}

void complete(const Call& call) {
  const Field body = Field::parse(call.exchange->body());
  const Lease served = call.model_for(body, ModelKind::decoder);
  answer(read_completion_order(body, *served->model), make_completion_writer, served, call.exchange,
         call.answer_thread);
}

void embed(const Call& call) {
  const Field body = Field::parse(call.exchange->body());
  const Lease served = call.model_for(body, ModelKind::embedder);
  answer(read_embedding_order(body, *served), served, call.exchange, call.answer_thread);
}

void rerank(const Call& call) {
  const Field body = Field::parse(call.exchange->body());
  const Lease served = call.model_for(body, ModelKind::reranker);
  answer(read_rerank_order(body, *served), served, call.exchange, call.answer_thread);
}

JsonFields describe(const ModelCard& card) {
  static const std::int64_t first_listed = std::time(nullptr);
  return {{"id", card.name},
          {"object", "model"},
          {"created", first_listed},
          {"owned_by", "pestle"},
          {"max_model_len", card.context > 0 ? JsonText(card.context) : JsonText(std::nullopt)},
          {"kind", words_for(card.kind).name}};
}

void list_models(const Call& call) {
  std::vector<JsonText> data;
  for (const ModelCard& card : call.models.list()) data.push_back(JsonText::object(describe(card)));
  call.respond({{"object", "list"}, {"data", JsonText::array(data)}});
}

void show_model(const Call& call) {
  call.respond(describe(call.models.find(call.exchange->path().substr(model_path.size()))));
}

void tokenize(const Call& call) {
  const Field body = Field::parse(call.exchange->body());
  const Lease served =
      call.model_for(body, body["messages"] ? std::optional(ModelKind::decoder) : std::nullopt);
  body["messages"] ? check_chat_names(body) : check_tokenize_names(body);
  const std::size_t most = std::max<std::size_t>(limits::tokenized, served->info.context);
  if (body["messages"]) return call.respond({{"tokens", read_chat_prompt(body, *served->model, most)}});
  // llama.cpp has other names, and adds no special tokens unless asked.
  const bool has_content = body["content"] && !body["prompt"];
  const Field text = body[has_content ? "content" : "prompt"];
  const Field special = body[body["add_special"] ? "add_special" : "add_special_tokens"];
  const bool add_special_tokens = special.boolean().value_or(!has_content);
  const auto encode = [&] { return served->tokenizer.encode(text.string(), add_special_tokens, most); };
  call.respond({{"tokens", blaming(text.path(), encode)}});
}

void detokenize(const Call& call) {
  const Field body = Field::parse(call.exchange->body());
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

struct Route {
  std::string_view method;
  std::string_view path;  ///< One that ends in a slash takes all that start with it.
  void (*serve)(const Call&);

  bool takes(std::string_view asked) const {
    return path.ends_with('/') ? asked.starts_with(path) : asked == path;
  }
};

constexpr auto routes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", chat},
    {"POST", "/v1/completions", complete},
    {"POST", "/v1/embeddings", embed},
    {"POST", "/v1/rerank", rerank},
    {"POST", "/v2/rerank", rerank},
    {"POST", "/rerank", rerank},
    {"GET", "/v1/models", list_models},
    {"GET", model_path, show_model},
    {"POST", "/tokenize", tokenize},
    {"POST", "/detokenize", detokenize},
    {"GET", "/tokenizer_info", tokenizer_info},
    {"POST", "/tokenizer_info", tokenizer_info},
});

const Route& find_route(std::string_view method, std::string_view path) {
  std::string methods;
  for (const Route& route : routes) {
    if (!route.takes(path)) continue;
    if (route.method == method) return route;
    methods.append(methods.empty() ? "" : " or ").append(route.method);
  }
  if (!methods.empty()) {
    throw Refusal(405, fmt::format("{} takes {}, not {}", path, methods, method), "method_not_allowed");
  }
  const bool lacks_version = std::ranges::count(routes, fmt::format("/v1{}", path), &Route::path) > 0;
  const std::string_view hint = lacks_version ? "; end the base URL with /v1" : "";
  throw Refusal(404, fmt::format("there is no route {}{}", path, hint), "unknown_url");
}

}  // namespace

void route_to_model(ModelSet& models, const std::shared_ptr<Exchange>& exchange,
                    AnswerThread& answer_thread) {
  const auto refuse = [&](const Refusal& refusal) {
    respond_with_error(*exchange, refusal.status, models.without_paths(refusal.what()), refusal.code,
                       refusal.param);
  };
  try {
    find_route(exchange->method(), exchange->path()).serve({models, exchange, answer_thread});
  } catch (const Refusal& refusal) {
    refuse(refusal);
  } catch (const Error& error) {
    refuse(refusal_of(error));
  } catch (const std::exception& error) {
    refuse(Refusal(500, message_of(error)));
  }
}

}  // namespace pestle::server
