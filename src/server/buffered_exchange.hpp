// Where a route, on any thread, leaves its answer for the socket thread to collect.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "server/exchange.hpp"
#include "server/http.hpp"
#include "server/memory_budget.hpp"
#include "server/wire_formats.hpp"

namespace pestle::server {

class BufferedExchange final : public Exchange {
 public:
  /// `wake` is called when there is something to collect, but only once until it has been collected. Events
  /// that come meanwhile thus cost no system call, and go out in one write.
  BufferedExchange(const RequestHead& head, std::string body, MemoryBudget::Share share,
                   std::function<void()> wake);

  std::string_view method() const override { return method_; }
  std::string_view path() const override { return path_; }
  std::string_view content_type() const override { return content_type_; }
  std::string_view body() const override { return body_; }
  MemoryTest count_work() override;
  void respond(Response response) override;
  void begin_events() override;
  void send_event(std::string_view data, std::string_view name) override;
  void end_events() override;
  void on_abandoned(std::function<void()> handler) override;

  struct Output {
    std::optional<Response> response;  ///< In the first output only.
    std::string events;
    bool is_last = false;
  };
  Output collect();
  std::size_t uncollected_bytes() const;

  /// Ends the answer with an error, as its last event if events have begun, and stops the work on it.
  void abort(Response error);
  /// The client is gone.
  void abandon();
  const std::atomic<bool>& is_abandoned() const { return is_abandoned_; }
  MemoryBudget& memory_budget() const { return share_.budget(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void begin(Response response);
  void end_with(Response response);
  void publish(Lock& lock);

  const std::string method_;
  const std::string path_;
  const Protocol protocol_;
  const std::string content_type_;
  const std::string body_;
  const MemoryBudget::Share share_;

  mutable std::mutex mutex_;
  std::function<void()> wake_;
  std::function<void()> on_abandoned_;
  Output output_;
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool has_woken_ = false;
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace pestle::server
