#include "server/metrics.hpp"

#include <fmt/core.h>

#include <span>
#include <vector>

#include "server/encoder_worker.hpp"

namespace pestle::server {
namespace {

template <class Stats>
struct ModelSeries {
  std::string_view name;
  std::int64_t Stats::* value;
  std::string_view help;
};

constexpr auto decoder_series = std::to_array<ModelSeries<ServiceStats>>({
    {"pestle_replies_running", &ServiceStats::running, "Replies in the batch."},
    {"pestle_replies_queued", &ServiceStats::queued, "Replies that wait for room in the batch."},
    {"pestle_kv_pages", &ServiceStats::pages, "Pages of keys and values in all."},
    {"pestle_kv_pages_used", &ServiceStats::used_pages, "Pages that running replies hold."},
    {"pestle_kv_pages_cached", &ServiceStats::cached_pages, "Free pages that are kept for later prompts."},
    {"pestle_steps_total", &ServiceStats::steps, "Steps of the model."},
    {"pestle_prompt_tokens_total", &ServiceStats::prompt_tokens, "Tokens in prompts."},
    {"pestle_cached_tokens_total", &ServiceStats::cached_tokens, "Prompt tokens found in the prefix cache."},
    {"pestle_generated_tokens_total", &ServiceStats::generated_tokens, "Tokens in replies."},
    {"pestle_drafted_tokens_total", &ServiceStats::drafted_tokens, "Tokens that the draft guessed."},
    {"pestle_accepted_tokens_total", &ServiceStats::accepted_tokens, "Guesses that were right."},
    {"pestle_encoded_pictures_total", &ServiceStats::encoded_pictures, "Pictures that the tower encoded."},
    {"pestle_preemptions_total", &ServiceStats::preemptions, "Times that a reply gave up its pages."},
    {"pestle_cancelled_requests_total", &ServiceStats::cancelled_requests, "Requests that were cut short."},
});

constexpr auto encoder_series = std::to_array<ModelSeries<EncoderStats>>({
    {"pestle_encoder_requests", &EncoderStats::requests, "Requests that run or wait."},
    {"pestle_encoder_batches_total", &EncoderStats::batches, "Batches, each of one request or more."},
    {"pestle_encoder_inputs_total", &EncoderStats::inputs, "Texts embedded, or pairs scored."},
    {"pestle_encoder_truncated_inputs_total", &EncoderStats::truncated_inputs, "Inputs cut to the context."},
    {"pestle_encoder_tokens_total", &EncoderStats::tokens, "Tokens read."},
    {"pestle_encoder_cancelled_requests_total", &EncoderStats::cancelled_requests, "Requests cut short."},
});

constexpr auto swap_series = std::to_array<ModelSeries<SwapStats>>({
    {"pestle_model_memory_bytes", &SwapStats::budget_bytes, "The budget for all loaded models."},
    {"pestle_model_memory_reserved_bytes", &SwapStats::reserved_bytes, "What loaded models have of it."},
    {"pestle_model_waiting_requests", &SwapStats::waiting_requests, "Requests that wait for a load."},
    {"pestle_model_loads_total", &SwapStats::loads, "Models loaded for a request."},
    {"pestle_model_failed_loads_total", &SwapStats::failed_loads, "Loads that failed, or could never fit."},
    {"pestle_model_unloads_total", &SwapStats::unloads, "Models unloaded."},
});

void declare(std::string& text, std::string_view name, std::string_view type, std::string_view help) {
  text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

template <class Stats>
void declare(std::string& text, const ModelSeries<Stats>& series) {
  declare(text, series.name, series.name.ends_with("_total") ? "counter" : "gauge", series.help);
}

void render_swaps(std::string& text, const SwapStats& stats) {
  for (const auto& series : swap_series) {
    declare(text, series);
    text += fmt::format("{} {}\n", series.name, stats.*series.value);
  }
}

std::string escaped_label(std::string_view value) {
  std::string escaped;
  for (const char letter : value) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

/// For those models that have a `runner`.
template <class Runner, class Table>
void render_models(std::string& text, std::span<const Lease> models, Runner* ServedModel::* runner,
                   const Table& table) {
  std::vector<std::pair<std::string, decltype(std::declval<Runner>().stats())>> labelled;
  for (const Lease& lease : models) {
    const ServedModel& model = *lease;
    if (model.*runner != nullptr) labelled.emplace_back(escaped_label(model.name), (model.*runner)->stats());
  }
  if (labelled.empty()) return;
  for (const auto& series : table) {
    declare(text, series);
    for (const auto& [label, stats] : labelled)
      text += fmt::format("{}{{model=\"{}\"}} {}\n", series.name, label, stats.*series.value);
  }
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  for (std::size_t i = 0; i < bounds.size(); ++i) at_most_[i] += seconds <= bounds[i] ? 1 : 0;
  ++count_;
  sum_ += seconds;
}

void Metrics::Histogram::render(std::string& text, std::string_view name, std::string_view route) const {
  for (std::size_t i = 0; i < bounds.size(); ++i)
    text += fmt::format("{}_bucket{{route=\"{}\",le=\"{}\"}} {}\n", name, route, bounds[i], at_most_[i]);
  text += fmt::format("{}_bucket{{route=\"{}\",le=\"+Inf\"}} {}\n", name, route, count_);
  text += fmt::format("{}_sum{{route=\"{}\"}} {}\n", name, route, sum_);
  text += fmt::format("{}_count{{route=\"{}\"}} {}\n", name, route, count_);
}

void Metrics::count(const Request& request) {
  ++requests_[{request.route, request.status}];
  durations_[request.route].add(request.seconds);
  if (request.first_event_seconds) first_events_[request.route].add(*request.first_event_seconds);
}

std::string Metrics::render(const ModelSet* models, const Gauges& gauges) const {
  std::string text;
  const std::vector<Lease> loaded = models == nullptr ? std::vector<Lease>() : models->loaded();
  render_models(text, loaded, &ServedModel::service, decoder_series);
  render_models(text, loaded, &ServedModel::worker, encoder_series);
  if (models != nullptr && models->swapper() != nullptr) render_swaps(text, models->swapper()->stats());

  const auto gauge = [&text](std::string_view name, auto value, std::string_view help) {
    declare(text, name, "gauge", help);
    text += fmt::format("{} {}\n", name, value);
  };
  gauge("pestle_http_connections", gauges.connections, "Open connections.");
  gauge("pestle_http_request_bytes", gauges.request_bytes, "Bytes that unanswered requests hold.");

  constexpr std::string_view requests = "pestle_http_requests_total";
  declare(text, requests, "counter", "Requests that have ended; the status is 499 if the client was lost.");
  for (const auto& [labels, count] : requests_)
    text +=
        fmt::format("{}{{route=\"{}\",status=\"{}\"}} {}\n", requests, labels.first, labels.second, count);

  const auto histograms = [&text](std::string_view name, const auto& by_route, std::string_view help) {
    declare(text, name, "histogram", help);
    for (const auto& [route, histogram] : by_route) histogram.render(text, name, route);
  };
  histograms("pestle_http_request_duration_seconds", durations_,
             "From a request's start to its answer's end.");
  histograms("pestle_http_time_to_first_event_seconds", first_events_,
             "From a request's start to its stream's first event.");
  return text;
}

}  // namespace pestle::server
