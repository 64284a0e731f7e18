#include "activity.hpp"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <set>
#include <utility>

namespace pestle::python {
namespace {

struct Register {
  std::mutex mutex;
  std::condition_variable changed;
  std::set<const Activity*> activities;
  bool closed = false;
};

/// Never destroyed, since daemon threads outlast the exit handlers.
Register& process_register() {
  static Register* const only = [] {
    // A fork's child has none of the threads that it lists.
    ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&process_register()); });
    return new Register;
  }();
  return *only;
}

}  // namespace

Activity::Activity(CancelFlag cancel) : cancel_(std::move(cancel)) {
  Register& all = process_register();
  std::unique_lock lock(all.mutex);
  all.changed.wait(lock, [&] { return !all.closed; });
  all.activities.insert(this);
}

Activity::~Activity() {
  Register& all = process_register();
  const std::scoped_lock lock(all.mutex);
  all.activities.erase(this);
  all.changed.notify_all();
}

void Activity::end_all() {
  Register& all = process_register();
  std::unique_lock lock(all.mutex);
  all.closed = true;
  for (const Activity* activity : all.activities) {
    if (activity->cancel_) *activity->cancel_ = true;
  }
  all.changed.wait(lock, [&] { return all.activities.empty(); });
}

}  // namespace pestle::python
