// One set of threads for all the models of a process, so that they do not fight over the cores.
#pragma once

#include <sched.h>

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/thread_pool.hpp"

namespace pestle::cpu {

class SharedPool {
 public:
  /// The pool of that size on the caller's cores, if there is one. Unless `always_shared`, a pool that takes
  /// at most half of the cores is a new one, since two of those can run side by side.
  static std::shared_ptr<SharedPool> acquire(std::optional<int> threads, bool always_shared);

  explicit SharedPool(int threads) : pool_(threads) {}

  int size() const { return pool_.size(); }
  /// To be run only by the holder of a turn.
  ThreadPool& threads() { return pool_; }
  /// Whether anyone waits for a turn.
  bool is_wanted();

  /// First come, first served.
  class Turn {
   public:
    explicit Turn(SharedPool& pool);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    SharedPool& pool_;
  };

 private:
  struct Registry;

  struct Queue {
    std::mutex mutex;
    std::condition_variable changed;
    std::uint64_t issued = 0;
    std::uint64_t served = 0;
  };

  ThreadPool pool_;
  Queue queue_;
};

}  // namespace pestle::cpu
