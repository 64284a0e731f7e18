#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <thread>

#include "base/error.hpp"

namespace pestle {

/// A lock that is granted in the order of asking, so that a long job which keeps asking starves nobody.
class Turns {
 public:
  void lock() {
    // Two waits would never end: for a thread that a fork left behind, and for this very thread.
    const bool taken = serving_ != next_ticket_;
    if (process_ != ::getpid()) {
      if (taken) fail("the process forked while the model was in use; load it again in the child");
      process_ = ::getpid();
    }
    if (holder_ == std::this_thread::get_id()) fail("a model cannot be used from inside its own callback");
    const std::uint32_t ticket = next_ticket_++;
    for (std::uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
    holder_ = std::this_thread::get_id();
  }

  /// Whether anyone waits for the holder.
  bool is_wanted() const { return next_ticket_ - serving_ > 1; }

  void unlock() {
    holder_ = std::thread::id();
    ++serving_;
    serving_.notify_all();
  }

 private:
  std::atomic<std::uint32_t> next_ticket_{0};
  std::atomic<std::uint32_t> serving_{0};
  std::atomic<std::thread::id> holder_;
  std::atomic<pid_t> process_{::getpid()};
};

}  // namespace pestle
