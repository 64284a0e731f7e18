#include "server/route_threads.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <ranges>
#include <utility>

#include "base/memory_caps.hpp"
#include "base/work_watch.hpp"
#include "server/log.hpp"
#include "server/options.hpp"

namespace pestle::server {
namespace {

constexpr int route_thread_count = 5;
/// A long conversation's. It should not wait for the largest bodies either.
constexpr std::uint64_t medium_body_bytes = 1 << 20;

}  // namespace

RouteThreads::RouteThreads(ModelSet& models, AnswerThread& answer_thread)
    : models_(models),
      answer_thread_(answer_thread),
      lanes_{{{route_thread_count}, {route_thread_count - 1}, {route_thread_count - 2}, {1}}} {
  for (int i = 0; i < route_thread_count; ++i)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

RouteThreads::~RouteThreads() {
  threads_.clear();
  // The swapper may wake these until they are gone.
  decltype(aside_) waiting;
  const std::scoped_lock lock(mutex_);
  waiting.swap(aside_);
}

RouteThreads::Lane& RouteThreads::lane_of(std::string_view body) {
  auto& [plain, with_schema, medium, large] = lanes_;
  if (body.size() > small_body_bytes) return body.size() > medium_body_bytes ? large : medium;
  // The body is not parsed yet, and a key's letters may be written as escapes.
  const auto has = [&](std::string_view text) { return body.find(text) != std::string_view::npos; };
  const bool may_have_schema = has(R"(schema")") || has(R"("tools")") || has(R"("format")") ||
                               has(R"("grammar")") || has(R"("structured_outputs")") || has("\\u006") ||
                               has("\\u007");
  return may_have_schema ? with_schema : plain;
}

void RouteThreads::submit(std::shared_ptr<BufferedExchange> exchange) {
  // Its body should not stay in memory until its turn.
  exchange->on_abandoned([this] { forget_abandoned(); });
  Lane& lane = lane_of(exchange->body());
  const auto job = std::make_shared<Job>(Job{std::move(exchange), lane});
  const std::scoped_lock lock(mutex_);
  enqueue(job);
}

/// Under the lock.
void RouteThreads::enqueue(const std::shared_ptr<Job>& job) {
  job->lane.waiting.push_back(job);
  has_work_.notify_one();
}

void RouteThreads::forget_abandoned() {
  std::vector<std::shared_ptr<Job>> forgotten;
  const auto forget = [&](const std::shared_ptr<Job>& job) {
    if (!job->exchange->is_abandoned()) return false;
    forgotten.push_back(job);
    return true;
  };
  const std::scoped_lock lock(mutex_);
  for (Lane& lane : lanes_) std::erase_if(lane.waiting, forget);
  std::erase_if(aside_, [&](const auto& entry) { return forget(entry.second); });
}

/// Of the lanes that may start a request, the heaviest; else null. The limits leave the
/// lighter ones their threads.
RouteThreads::Lane* RouteThreads::next_lane() {
  Lane* next = nullptr;
  int running = 0;
  for (Lane& lane : lanes_ | std::views::reverse) {
    running += lane.running;
    if (running >= lane.max_running) {
      next = nullptr;
    } else if (next == nullptr && !lane.waiting.empty()) {
      next = &lane;
    }
  }
  return next;
}

void RouteThreads::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return next_lane() != nullptr; })) {
    Lane& lane = *next_lane();
    std::shared_ptr<Job> job = std::move(lane.waiting.front());
    lane.waiting.pop_front();
    ++lane.running;
    if (next_lane() != nullptr) has_work_.notify_one();
    lock.unlock();
    run(std::exchange(job, nullptr));
    lock.lock();
    --lane.running;
  }
}

void RouteThreads::run(const std::shared_ptr<Job>& job) {
  const std::shared_ptr<BufferedExchange>& exchange = job->exchange;
  try {
    try {
      const WorkWatch watch(exchange->is_abandoned(), exchange->count_work());
      route_to_model(models_, exchange, answer_thread_);
    } catch (NotLoaded& missing) {
      set_aside(job, std::move(missing.model));
    }
  } catch (const std::exception& error) {
    if (exchange->is_abandoned()) return;
    log_warning(fmt::format("a request failed: {}", message_of(error)));
    exchange->abort(error_response(500, "the request failed; the server's log says why", "internal_error"));
  }
}

void RouteThreads::set_aside(const std::shared_ptr<Job>& job, ModelCard model) {
  job->wait =
      models_.swapper()->await(*job->exchange, std::move(model), [this, own = job.get()] { wake(own); });
  const std::scoped_lock lock(mutex_);
  if (job->exchange->is_abandoned()) return;
  if (job->is_woken) return enqueue(job);
  aside_.emplace(job.get(), job);
}

void RouteThreads::wake(Job* job) {
  const std::scoped_lock lock(mutex_);
  job->is_woken = true;
  if (const auto entry = aside_.extract(job)) enqueue(entry.mapped());
}

}  // namespace pestle::server
