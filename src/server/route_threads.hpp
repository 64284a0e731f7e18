// The threads that run the models' routes, so that parsing and tokenizing never hold up a stream.
//
// Requests go in lanes by the size of their bodies. Large ones may use only some of the threads, so a small
// one never waits for them.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "server/buffered_exchange.hpp"
#include "server/routes.hpp"

namespace pestle::server {

class RouteThreads {
 public:
  RouteThreads(std::span<const ServedModel> models, AnswerThread& answer_thread);

  void submit(std::shared_ptr<BufferedExchange> exchange);

 private:
  struct Lane {
    std::uint64_t max_body_bytes;
    /// For this lane and those of larger bodies together.
    int max_running;
    int running = 0;
    std::deque<std::shared_ptr<BufferedExchange>> waiting;
  };

  Lane* next_lane();
  void forget_abandoned();
  void work(const std::stop_token& stop);
  void run(const std::shared_ptr<BufferedExchange>& exchange);

  std::span<const ServedModel> models_;
  AnswerThread& answer_thread_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::array<Lane, 3> lanes_;  ///< The smallest bodies first.
  std::vector<std::jthread> threads_;
};

}  // namespace pestle::server
