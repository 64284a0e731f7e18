// The one loop that runs requests: replies, scores, benchmarks and embeddings.
//
// It owns no thread. A call that blocks makes a loop and turns it, so its callbacks run on the caller's
// thread and it works after a fork. A service gives a loop a thread, and lets any other submit to it.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

#include "requests/task.hpp"

namespace pestle {

/// Any thread may submit, cancel and ask for the status. One at a time may turn the loop.
///
/// The `Batch` decides what a model of its kind does in a turn. It has
/// - `Member`, the kind of `Task` that it runs;
/// - `fill(tasks)`, which takes work from the unfinished tasks, given oldest first;
/// - `step()`, which runs that work and hands the tasks their results;
/// - `settle(is_idle)`, which ends the turn, however it went, and lets go of the tasks that have ended;
/// - `stats()`, of the type `Stats`.
template <class Batch>
class RequestLoop {
 public:
  using Member = typename Batch::Member;
  using Ticket = std::uint64_t;

  struct Status {
    typename Batch::Stats batch;
    std::int64_t tasks = 0;      ///< That have not ended.
    std::int64_t parts = 0;      ///< Their unfinished ones.
    std::int64_t cancelled = 0;  ///< Tasks, since the start.
  };

  /// The arguments are the batch's.
  template <class... Arguments>
  explicit RequestLoop(Arguments&&... arguments)
      : batch_(std::forward<Arguments>(arguments)...), status_{batch_.stats()} {}

  Ticket submit(std::shared_ptr<Member> task) {
    const std::scoped_lock lock(mutex_);
    count(*tasks_.emplace(++last_ticket_, std::move(task)).first->second);
    has_work_.notify_one();
    return last_ticket_;
  }

  /// Does nothing if the task has ended.
  void cancel(Ticket ticket) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = tasks_.find(ticket); found != tasks_.end()) found->second->cancel();
  }

  Status status() const {
    const std::scoped_lock lock(mutex_);
    return status_;
  }

  /// Abandons the cancelled tasks, takes one step for the others, and calls the listeners.
  void turn() {
    gather_tasks();
    try {
      batch_.fill(open_);
      publish_status();
      batch_.step();
    } catch (const std::exception&) {
      for (Member* task : open_) task->abandon(std::current_exception());
    }
    // First, so that whoever hears of a task's end finds it counted, and the model free for a fork.
    batch_.settle(std::ranges::all_of(open_, &Task::ended));
    publish_status();
    for (const auto& [ticket, task] : present_) task->deliver();
    forget_ended();
  }

  /// Submits a task and turns until it has ended. Throws what it or its listener failed with.
  void run(const std::shared_ptr<Member>& task) {
    submit(task);
    do {
      turn();
    } while (!task->ended());
    task->throw_if_failed();
  }

  /// Turns whenever there is work, until it is told to stop. The tasks that are left end as cancelled.
  void serve(const std::stop_token& stop) {
    const std::stop_callback cut_step_short(stop, [this] { cancel_all(); });
    while (wait_for_work(stop)) turn();
    cancel_all();
    turn();
  }

 private:
  bool wait_for_work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, stop, [this] { return !tasks_.empty(); });
    return !stop.stop_requested();
  }

  void cancel_all() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [ticket, task] : tasks_) task->cancel();
  }

  void gather_tasks() {
    const std::scoped_lock lock(mutex_);
    present_.assign(tasks_.begin(), tasks_.end());
    open_.clear();
    for (const auto& [ticket, task] : present_) {
      if (!task->ended() && task->is_cancelled()) {
        task->abandon();
        ++status_.cancelled;
      }
      if (!task->ended()) open_.push_back(task.get());
    }
  }

  void count(const Task& task) {
    status_.tasks += task.ended() ? 0 : 1;
    status_.parts += static_cast<std::int64_t>(task.unfinished());
  }

  void publish_status() {
    const std::scoped_lock lock(mutex_);
    status_ = {.batch = batch_.stats(), .cancelled = status_.cancelled};
    for (const auto& [ticket, task] : tasks_) count(*task);
  }

  void forget_ended() {
    std::unique_lock lock(mutex_);
    for (const auto& [ticket, task] : present_) {
      if (task->ended()) tasks_.erase(ticket);
    }
    // What a listener holds may call the loop as it is destroyed.
    lock.unlock();
    present_.clear();
  }

  Batch batch_;
  /// The tasks of this turn, and those of them that it found unfinished.
  std::vector<std::pair<Ticket, std::shared_ptr<Member>>> present_;
  std::vector<Member*> open_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::map<Ticket, std::shared_ptr<Member>> tasks_;
  Ticket last_ticket_ = 0;
  Status status_;
};

}  // namespace pestle
