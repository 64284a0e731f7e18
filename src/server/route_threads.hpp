// The threads that run the models' routes, so that parsing and tokenizing never hold up a stream.
//
// Requests go in lanes by the size of their bodies. Large ones may use only some of the threads, so a small
// one never waits for them. Nor does it wait for other small ones' schemas, which can be as slow.
//
// A request whose model has yet to load is set aside, and goes back to its lane when the load has ended.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "server/buffered_exchange.hpp"
#include "server/routes.hpp"

namespace pestle::server {

class RouteThreads {
 public:
  RouteThreads(ModelSet& models, AnswerThread& answer_thread);
  ~RouteThreads();

  void submit(std::shared_ptr<BufferedExchange> exchange);

 private:
  struct Lane;

  struct Job {
    std::shared_ptr<BufferedExchange> exchange;
    Lane& lane;
    bool is_woken = false;
    /// Destroying it takes the swapper's lock, which must never be done under `mutex_`.
    ModelSwapper::Wait wait;
  };

  struct Lane {
    /// For this lane and the heavier ones together.
    int max_running;
    int running = 0;
    std::deque<std::shared_ptr<Job>> waiting;
  };

  Lane& lane_of(std::string_view body);
  Lane* next_lane();
  void forget_abandoned();
  void work(const std::stop_token& stop);
  void run(const std::shared_ptr<Job>& job);
  void set_aside(const std::shared_ptr<Job>& job, ModelCard model);
  void wake(Job* job);
  void enqueue(const std::shared_ptr<Job>& job);

  ModelSet& models_;
  AnswerThread& answer_thread_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::array<Lane, 4> lanes_;  ///< The lightest first.
  std::map<Job*, std::shared_ptr<Job>> aside_;
  std::vector<std::jthread> threads_;
};

}  // namespace pestle::server
