// A service's requests, as its thread sees them: a queue of replies, and those that the engine is running.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "requests/jobs.hpp"

namespace pestle {

struct Submission {
  Service::Ticket ticket = 0;
  std::unique_ptr<const Jobs> jobs;
  Service::Listener listener;
};

/// For one thread. Every method but `deliver` only collects updates.
class ServiceBatch {
 public:
  ServiceBatch(Model::State& model, int max_running);

  /// Constant, so any thread may ask.
  std::int64_t max_running() const { return max_running_; }
  bool idle() const { return requests_.empty(); }
  /// Without what has been submitted but not added.
  const ServiceStats& stats() const { return stats_; }

  void add(Submission submission);
  void cancel(Service::Ticket ticket);
  /// The requests whose `options.cancel` is set.
  void cancel_flagged();
  void cancel_all();
  /// Those that there is room for.
  void start_replies();
  void step();
  /// Calls the listeners.
  void deliver();

 private:
  struct Entry {
    std::size_t unstarted() const { return submission.jobs->size() - started; }
    bool ended() const { return unstarted() == 0 && running.empty(); }

    Submission submission;
    std::size_t first_id;  ///< The engine's id of its first job; the others follow.
    std::size_t started = 0;
    std::map<std::size_t, Reply> running;  ///< By index.
  };

  Entry* next_to_start();
  void start_next(Entry& entry);
  void run_engine();
  void collect(Entry& entry, std::size_t index);
  void cancel(Entry& entry);
  void abandon(Entry& entry, const std::optional<Error>& error);
  void count();
  void release_if_done();

  Model::State& model_;
  std::int64_t max_running_;
  std::optional<Model::State::Turn> turn_;
  std::map<std::size_t, Entry> requests_;  ///< By `first_id`, and so by age.
  std::size_t next_id_ = 0;
  std::vector<std::pair<Entry*, Update>> updates_;
  ServiceStats stats_;
};

}  // namespace pestle
