// Long work runs on a thread of its own, which never touches Python. The caller waits in short spells,
// between which Python can run its signal handlers.
#pragma once

#include <nanobind/nanobind.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "activity.hpp"
#include "pestle/common.hpp"

namespace pestle::python {

class Task {
 public:
  /// Makes the result a Python object, on the thread that asks for it.
  using Result = std::function<nanobind::object()>;
  using Work = std::function<Result(const CancelFlag& cancel)>;

  explicit Task(Work work);
  Task(Task&&) = default;
  Task& operator=(Task&&) = delete;
  /// Cancels the work.
  ~Task();

  void cancel();
  /// Returns whether the work has ended. With `or_piece`, it also returns as soon as there is a piece.
  bool wait(double seconds, bool or_piece);
  nanobind::list take_pieces();
  /// Tuples of a name, bytes done and bytes in all.
  nanobind::list take_progress();
  /// Throws what the work threw. The work must have ended.
  nanobind::object result();

  /// For the work: streams a piece of text.
  static void emit(std::string piece);
  /// Tells the task whose thread calls it; from any other thread, warnings go straight to `take_warnings`.
  static Observer observer(const CancelFlag& cancel);
  /// Those of the calling thread, and of the tasks that it has waited for.
  static nanobind::list take_warnings();

  struct State;

 private:
  /// Throws in a fork's child, where the work does not go on.
  State& state() const;

  std::shared_ptr<State> state_;
  pid_t process_;
};

}  // namespace pestle::python
