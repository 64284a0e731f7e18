#include "task.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "conversions.hpp"
#include "gil.hpp"

namespace pestle::python {

struct Task::State {
  struct Report {
    std::string task;
    std::uint64_t done_bytes;
    std::uint64_t total_bytes;
  };

  template <class T>
  T take(T State::* member) {
    const std::scoped_lock lock(mutex);
    return std::exchange(this->*member, {});
  }

  const CancelFlag cancel = std::make_shared<std::atomic<bool>>();
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::string> pieces;
  std::vector<std::string> warnings;
  std::vector<Report> reports;
  std::atomic<bool> ended = false;
  /// Constant once the work has ended.
  Result result;
  std::exception_ptr error;
};

namespace {

thread_local Task::State* current = nullptr;
thread_local std::vector<std::string> own_warnings;

void run(const std::shared_ptr<Task::State>& state, Task::Work work) {
  current = state.get();
  try {
    state->result = work(state->cancel);
  } catch (...) {
    state->error = std::current_exception();
  }
  // A model that the caller drops next is then freed at once.
  work = nullptr;
  const std::scoped_lock lock(state->mutex);
  state->ended = true;
  state->changed.notify_all();
}

void add_warning(std::string_view message) {
  if (current == nullptr) {
    own_warnings.emplace_back(message);
    return;
  }
  const std::scoped_lock lock(current->mutex);
  current->warnings.emplace_back(message);
}

void add_report(const Progress& progress) {
  if (current == nullptr) return;
  const std::scoped_lock lock(current->mutex);
  auto& reports = current->reports;
  if (!reports.empty() && reports.back().task == progress.task) reports.pop_back();
  reports.push_back({std::string(progress.task), progress.done_bytes, progress.total_bytes});
}

nb::list list_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_str(text));
  return list;
}

}  // namespace

Task::Task(Work work) : state_(std::make_shared<State>()), process_(::getpid()) {
  std::thread([state = state_, work = std::move(work),
               activity = std::make_unique<Activity>(state_->cancel)]() mutable {
    run(std::exchange(state, nullptr), std::exchange(work, nullptr));
    activity.reset();  // Last: dropping the state may have freed a model.
  }).detach();
}

Task::~Task() {
  if (state_) cancel();
}

void Task::cancel() {
  if (!state_->ended) *state_->cancel = true;
}

Task::State& Task::state() const {
  if (process_ != ::getpid()) throw Error("the work was started before a fork; start it again in the child");
  return *state_;
}

bool Task::wait(double seconds, bool or_piece) {
  State& shared = state();
  const bool ended = without_gil([&] {
    std::unique_lock lock(shared.mutex);
    shared.changed.wait_for(lock, std::chrono::duration<double>(seconds),
                            [&] { return shared.ended || (or_piece && !shared.pieces.empty()); });
    return shared.ended.load();
  });
  for (std::string& warning : shared.take(&State::warnings)) own_warnings.push_back(std::move(warning));
  return ended;
}

nb::list Task::take_pieces() { return list_of(state().take(&State::pieces)); }

nb::list Task::take_progress() {
  nb::list list;
  for (const State::Report& report : state().take(&State::reports))
    list.append(nb::make_tuple(to_str(report.task), report.done_bytes, report.total_bytes));
  return list;
}

nb::object Task::result() {
  const State& shared = state();
  if (!shared.ended) throw Error("the work has not ended");
  if (shared.error) std::rethrow_exception(shared.error);
  return shared.result();
}

void Task::emit(std::string piece) {
  const std::scoped_lock lock(current->mutex);
  current->pieces.push_back(std::move(piece));
  current->changed.notify_all();
}

Observer Task::observer(const CancelFlag& cancel) {
  // What is loaded keeps its observer, which must then keep the flag that it points to.
  return {.on_warning = [cancel](std::string_view message) { add_warning(message); },
          .on_progress = add_report,
          .cancel = cancel.get()};
}

nb::list Task::take_warnings() { return list_of(std::exchange(own_warnings, {})); }

}  // namespace pestle::python
