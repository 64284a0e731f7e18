// The hand-over between callers' threads and the one that runs the model.
#include "pestle/service.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "requests/service_batch.hpp"

namespace pestle {
namespace {

/// A reply with no stated length may stop when memory is full, but one that was promised a length may not.
void require_memory(const ModelInfo& model, const Request& request) {
  for (const std::vector<TokenId>& prompt : request.prompts) {
    const std::int64_t length = std::ssize(prompt) + request.options.max_tokens.value_or(0);
    if (std::min<std::int64_t>(length, model.context) <= model.usable_context) continue;
    throw Error(fmt::format("the prompt's {} tokens and {} new ones can never fit: memory holds the keys and "
                            "values of only {}; ask for fewer, or raise --kv-memory",
                            prompt.size(), *request.options.max_tokens, model.usable_context),
                Error::Kind::context_overflow);
  }
}

std::unique_ptr<const Jobs> checked_jobs(const Model::State& model, const Request& request) {
  if (request.prompts.empty()) reject_argument("a request needs at least one prompt");
  try {
    auto jobs = std::make_unique<const Jobs>(model, request);
    require_memory(model.info, request);
    return jobs;
  } catch (const Error& error) {
    // Nothing has run yet, so the fault is the request's.
    if (error.kind() == Error::Kind::failed) throw Error(error.what(), Error::Kind::invalid_argument);
    throw;
  }
}

}  // namespace

class Service::Worker {
 public:
  Worker(Model::State& model, const ServiceOptions& options)
      : model_(model), options_(options), batch_(model, options.max_running), stats_(batch_.stats()) {
    thread_ = std::thread([this] { run(); });
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  Ticket submit(const Request& request, Listener listener) {
    // Before the work of compiling it, and again after.
    require_place(stats());
    std::unique_ptr<const Jobs> jobs = checked_jobs(model_, request);
    const std::scoped_lock lock(mutex_);
    require_place(stats_);
    stats_.queued += std::ssize(*jobs);
    inbox_.push_back({++last_ticket_, std::move(jobs), std::move(listener)});
    wake_.notify_one();
    return last_ticket_;
  }

  void cancel(Ticket ticket) {
    const std::scoped_lock lock(mutex_);
    cancellations_.push_back(ticket);
    wake_.notify_one();
  }

  ServiceStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  void require_place(const ServiceStats& stats) const {
    if (stats.running + stats.queued < batch_.max_running() + options_.max_queued) return;
    throw Error(fmt::format("the queue is full: {} replies may run and {} may wait; try again later",
                            batch_.max_running(), options_.max_queued),
                Error::Kind::busy);
  }

  /// Waits until there is something to do. Returns false if that is to stop.
  bool read_inbox() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock,
               [&] { return stopping_ || !inbox_.empty() || !cancellations_.empty() || !batch_.idle(); });
    std::vector<Submission> submissions = std::exchange(inbox_, {});
    const std::vector<Ticket> cancellations = std::exchange(cancellations_, {});
    const bool stopping = stopping_;
    lock.unlock();
    for (Submission& submission : submissions) batch_.add(std::move(submission));
    for (const Ticket ticket : cancellations) batch_.cancel(ticket);
    batch_.cancel_flagged();
    return !stopping;
  }

  void publish_stats() {
    const std::scoped_lock lock(mutex_);
    stats_ = batch_.stats();
    for (const Submission& submission : inbox_) stats_.queued += std::ssize(*submission.jobs);
  }

  void run() {
    while (read_inbox()) {
      batch_.start_replies();
      publish_stats();
      batch_.step();
      // First, so that whoever hears of a reply's end finds it counted.
      publish_stats();
      batch_.deliver();
      publish_stats();
    }
    batch_.cancel_all();
    batch_.deliver();
  }

  const Model::State& model_;
  ServiceOptions options_;
  ServiceBatch batch_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Submission> inbox_;
  std::vector<Ticket> cancellations_;
  Ticket last_ticket_ = 0;
  ServiceStats stats_;
  bool stopping_ = false;
  std::thread thread_;
};

Service::Service(Model& model, const ServiceOptions& options) {
  if (options.max_running < 1 || options.max_queued < 0)
    reject_argument("a service needs room for 1 or more running replies, and 0 or more queued ones");
  worker_ = std::make_unique<Worker>(*model.state_, options);
}

Service::~Service() = default;

Service::Ticket Service::submit(const Request& request, Listener listener) {
  return worker_->submit(request, std::move(listener));
}

void Service::cancel(Ticket ticket) { worker_->cancel(ticket); }

ServiceStats Service::stats() const { return worker_->stats(); }

}  // namespace pestle
