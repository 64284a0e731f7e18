// What the server does with a request, sockets apart: it refuses it, answers it, or hands it to the models.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/guards.hpp"
#include "server/metrics.hpp"
#include "server/route_threads.hpp"

namespace pestle::server {

/// The status in the log and the metrics, as in nginx's, of an answer that did not reach its client whole.
inline constexpr int client_lost_status = 499;

/// How a request went.
struct Outcome {
  int status = 0;
  std::uint64_t sent_bytes = 0;
  double seconds = 0;
  std::optional<double> first_event_seconds;
  std::string remark;
};

/// For the socket thread only.
class Site {
 public:
  Site(const ServerOptions& options, bool is_on_loopback);

  const Limits& limits() const { return limits_; }
  MemoryBudget& request_memory() { return request_memory_; }
  void set_connection_count(std::size_t count) { connection_count_ = count; }

  /// Until this, the models count as loading.
  void open(ModelSet& models);
  /// Waits for the routes that are running. The models are not used afterwards.
  void close() {
    route_threads_.reset();
    answer_thread_.stop();
  }

  /// The answer, unless the request is for the models. `is_surplus` marks a connection beyond the limit.
  std::optional<Response> answer(const RequestHead& request, bool is_surplus) const;
  void hand_to_models(std::shared_ptr<BufferedExchange> exchange);
  /// Adds the header fields that depend on the request.
  void complete(Response& response, const RequestHead& request) const;
  void record(std::string_view client, const RequestHead& request, const Outcome& outcome);

 private:
  std::optional<Response> answer_without_key(const RequestHead& request) const;

  Limits limits_;
  Guards guards_;
  MemoryBudget request_memory_;
  Metrics metrics_;
  std::size_t connection_count_ = 0;
  const ModelSet* models_ = nullptr;
  AnswerThread answer_thread_;
  std::optional<RouteThreads> route_threads_;
};

}  // namespace pestle::server
