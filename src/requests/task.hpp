// What the request loop knows of a request, whatever it asks for.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <utility>

#include "base/memory_caps.hpp"
#include "pestle/common.hpp"

namespace pestle {

/// Once it is submitted, every method but `cancel` is for the thread that turns the loop.
class Task {
 public:
  /// Its parts are its replies, or its inputs. `flag` is the caller's own way to cancel it, and may be null.
  Task(std::size_t parts, const std::atomic<bool>* flag) : unfinished_(parts), flag_(flag) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// The loop's next turn abandons it. Any thread may call this, even before the task is submitted.
  void cancel() { is_cancelled_ = true; }
  bool is_cancelled() const { return is_cancelled_ || Observer{.cancel = flag_}.cancelled(); }

  std::size_t unfinished() const { return unfinished_; }
  bool ended() const { return unfinished_ == 0; }
  /// Ends the parts that have not ended: with a failure, or else as cancelled.
  void abandon(std::exception_ptr failure = nullptr) {
    if (std::exchange(unfinished_, 0) == 0) return;
    is_abandoned_ = true;
    if (failure) failure_ = std::move(failure);
  }
  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  /// Tells the listener what is new. One that throws hears no more, and its task is cancelled.
  void deliver() {
    try {
      if (!is_muted_) tell_listener();
    } catch (...) {
      is_muted_ = true;
      failure_ = std::current_exception();
      cancel();
    }
  }

 protected:
  virtual void tell_listener() {}

  std::size_t unfinished_;
  std::atomic<bool> is_cancelled_ = false;
  bool is_abandoned_ = false;
  std::exception_ptr failure_;

 private:
  const std::atomic<bool>* flag_;
  bool is_muted_ = false;
};

/// A task's failure, for a listener that cannot be thrown at.
inline Error error_from(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return Error(message_of(error));
  }
}

}  // namespace pestle
