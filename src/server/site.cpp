#include "server/site.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "device/checked_file.hpp"
#include "server/log.hpp"
#include "server/page.hpp"
#include "server/routes.hpp"
#include "server/wire_formats.hpp"

namespace pestle::server {
namespace {

constexpr std::size_t max_logged_method = 16;
constexpr std::size_t max_logged_path = 200;

KnownPath route_of(std::string_view path) {
  if (std::optional<KnownPath> known = find_model_path(path)) return *std::move(known);
  constexpr auto own = std::to_array<std::string_view>({"/", "/health", "/v1/health", "/metrics"});
  const auto* const found = std::ranges::find(own, path);
  return {found == own.end() ? "other" : *found, "GET, HEAD, OPTIONS"};
}

bool asks_health(const RequestHead& request) {
  return request.path == "/health" || request.path == "/v1/health";
}

Response still_loading() { return error_response(503, "the model is still loading", "model_loading"); }

/// Only a restart mends a damaged model, and whatever watches the server can do that.
Response health() {
  if (!device::CheckedFile::any_is_damaged()) return {200, "application/json", R"({"status":"ok"})"};
  return error_response(503, "a model's packed weights were damaged; restart the server", "weights_damaged");
}

Response if_only_read(const RequestHead& request, Response response) {
  if (request.only_reads()) return response;
  return error_response(405, fmt::format("{} takes GET", request.path), "method_not_allowed");
}

std::string_view for_log(std::string_view text, std::size_t most) {
  return text.empty() ? "-" : text.substr(0, most);
}

}  // namespace

Site::Site(const ServerOptions& options, bool is_on_loopback)
    : limits_(options.limits),
      guards_(options, is_on_loopback),
      request_memory_(std::max(limits_.request_memory, limits_.body_bytes),
                      std::min(small_body_bytes, limits_.request_memory / limits_.connections)) {}

void Site::open(ModelSet& models) {
  route_threads_.emplace(models, answer_thread_);
  models_ = &models;
}

std::optional<Response> Site::answer_without_key(const RequestHead& request) const {
  // A browser's preflight never has the key.
  if (request.method == "OPTIONS") return Response{.status = 204};
  if (asks_health(request)) return if_only_read(request, route_threads_ ? health() : still_loading());
  std::optional<Response> file = find_page_file(request.path);
  return file ? if_only_read(request, *std::move(file)) : file;
}

std::optional<Response> Site::answer(const RequestHead& request, bool is_surplus) const {
  if (auto refusal = guards_.check_sender(request)) return refusal;
  // A server that is merely busy must not look dead to whatever watches it.
  if (is_surplus && !asks_health(request) && request.path != "/metrics") {
    return error_response(429,
                          fmt::format("{} connections are open (--max-connections)", limits_.connections),
                          "too_many_connections");
  }
  if (auto response = answer_without_key(request)) return response;
  if (auto refusal = guards_.check_key(request)) return refusal;
  if (request.path == "/metrics") {
    const Metrics::Gauges gauges{static_cast<std::int64_t>(connection_count_), request_memory_.used()};
    return if_only_read(request,
                        {200, "text/plain; version=0.0.4; charset=utf-8", metrics_.render(models_, gauges)});
  }
  if (!route_threads_) return still_loading();
  return std::nullopt;
}

void Site::hand_to_models(std::shared_ptr<BufferedExchange> exchange) {
  route_threads_->submit(std::move(exchange));
}

void Site::complete(Response& response, const RequestHead& request) const {
  if (response.refusal) response.body = error_body(protocol_of(request.path), *response.refusal);
  if (response.status == 405 || response.status == 204)
    response.fields += fmt::format("Allow: {}\r\n", route_of(request.path).methods);
  response.fields += guards_.cors_fields(request);
}

void Site::record(std::string_view client, const RequestHead& request, const Outcome& outcome) {
  metrics_.count({route_of(request.path).path, outcome.status, outcome.seconds, outcome.first_event_seconds});
  std::string line = fmt::format(
      "{} {} {} {} {} B {:.3f} s", client, for_log(request.method, max_logged_method),
      for_log(request.path, max_logged_path), outcome.status, outcome.sent_bytes, outcome.seconds);
  if (outcome.first_event_seconds)
    line += fmt::format(", first event {:.3f} s", *outcome.first_event_seconds);
  if (!outcome.remark.empty()) line += fmt::format(", {}", outcome.remark);
  log_info(line);
}

}  // namespace pestle::server
