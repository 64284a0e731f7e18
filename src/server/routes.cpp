#include "server/routes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/memory_caps.hpp"
#include "server/protocols/anthropic/routes.hpp"
#include "server/protocols/infill.hpp"
#include "server/protocols/ollama/routes.hpp"
#include "server/protocols/openai/audio.hpp"
#include "server/protocols/openai/routes.hpp"
#include "server/protocols/responses/routes.hpp"
#include "server/protocols/tokenizer_routes.hpp"

namespace pestle::server {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;  ///< One that ends in a slash takes all that start with it.
  void (*serve)(const Call&);

  bool takes(std::string_view asked) const {
    return path.ends_with('/') ? asked.starts_with(path) : asked == path;
  }
};

constexpr auto routes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", openai::chat},
    {"POST", "/v1/completions", openai::complete},
    {"POST", "/v1/embeddings", openai::embed},
    {"POST", "/v1/rerank", openai::rerank},
    {"POST", "/v2/rerank", openai::rerank},
    {"POST", "/rerank", openai::rerank},
    {"POST", "/v1/audio/transcriptions", openai::transcribe},
    {"POST", "/v1/audio/translations", openai::translate},
    {"POST", "/classify", openai::classify},
    {"GET", "/v1/models", openai::list_models},
    {"GET", "/v1/models/", openai::show_model},
    {"POST", "/v1/responses", responses::create},
    {"POST", "/v1/responses/input_tokens", responses::count_tokens},
    {"GET", "/v1/responses/", responses::retrieve},
    {"DELETE", "/v1/responses/", responses::remove},
    {"POST", "/v1/messages", anthropic::create},
    {"POST", "/v1/messages/count_tokens", anthropic::count_tokens},
    {"POST", "/api/chat", ollama::chat},
    {"POST", "/api/generate", ollama::generate},
    {"POST", "/api/embed", ollama::embed},
    {"POST", "/api/embeddings", ollama::embed_one},
    {"GET", "/api/tags", ollama::list_models},
    {"GET", "/api/ps", ollama::list_loaded},
    {"POST", "/api/show", ollama::show_model},
    {"GET", "/api/version", ollama::version},
    {"POST", "/infill", infill},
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

std::optional<KnownPath> find_model_path(std::string_view path) {
  KnownPath known;
  for (const Route& route : routes) {
    if (!route.takes(path)) continue;
    if (known.path.empty()) known.path = route.path.substr(0, route.path.find_last_not_of('/') + 1);
    known.methods.append(route.method).append(route.method == "GET" ? ", HEAD, " : ", ");
  }
  known.methods += "OPTIONS";
  return known.path.empty() ? std::nullopt : std::optional(known);
}

void route_to_model(ModelSet& models, const std::shared_ptr<Exchange>& exchange,
                    AnswerThread& answer_thread) {
  const auto refuse = [&](const Refusal& refusal) {
    exchange->respond(
        error_response({refusal.status, models.without_paths(refusal.what()), refusal.code, refusal.param}));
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
