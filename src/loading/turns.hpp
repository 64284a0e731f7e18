#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "base/error.hpp"

namespace pestle {

/// A lock that is granted in the order of asking, so that a long job which keeps asking starves nobody.
class Turns {
 public:
  void lock() {
    const bool taken = serving_ != next_ticket_;
    if (process_ != ::getpid()) {
      if (taken) fail("the process forked while the model was in use; load it again in the child");
      process_ = ::getpid();
    }
    const std::uint32_t ticket = next_ticket_++;
    for (std::uint32_t now = serving_; now != ticket; now = serving_) serving_.wait(now);
  }

  /// Whether anyone waits for the holder.
  bool is_wanted() const { return next_ticket_ - serving_ > 1; }

  void unlock() {
    ++serving_;
    serving_.notify_all();
  }

 private:
  std::atomic<std::uint32_t> next_ticket_{0};
  std::atomic<std::uint32_t> serving_{0};
  std::atomic<pid_t> process_{::getpid()};
};

}  // namespace pestle
