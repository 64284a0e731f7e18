#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/function_ref.hpp"

namespace pestle {

/// Runs numbered tasks on the calling thread and on workers that spin briefly between jobs, then sleep.
///
/// Each thread starts on its own even share of the tasks, in order, and then takes from the others'. A job
/// waits for tasks and never for threads, so a worker that is descheduled, or missing after a fork, delays
/// nothing.
class ThreadPool {
 public:
  static constexpr int max_threads = 1024;

  using Task = FunctionRef<void(std::int64_t task, int thread)>;

  /// `threads` counts the caller; by default it is what affinity, cores and the cgroup quota allow.
  explicit ThreadPool(std::optional<int> threads = std::nullopt);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Returns when every task is done. Tasks must not throw, and only one thread may call at a time.
  void run(std::int64_t tasks, Task task);

  /// The starts of the streams of memory that a thread will probably read in a later job; unused ones are
  /// null.
  using Streams = std::array<const std::byte*, 4>;

  /// Called from a task, with its own thread. A worker then spends its waits fetching those streams, which
  /// keeps the memory bus busy while the caller does what is too small to share. They need not stay mapped.
  void read_ahead(int thread, const Streams& streams);

  /// Holds the calling thread to the core that the workers leave free, then restores its affinity.
  class CallerPin {
   public:
    explicit CallerPin(const ThreadPool& pool);
    CallerPin(const CallerPin&) = delete;
    CallerPin& operator=(const CallerPin&) = delete;
    ~CallerPin();

   private:
    std::optional<cpu_set_t> original_;
  };

 private:
  struct alignas(64) Share {
    /// The next task in the low half and the end in the high half, so that one exchange claims a task.
    std::atomic<std::uint64_t> range{0};
    ThreadPool* pool = nullptr;
    /// Only the share's own thread touches these.
    alignas(64) Streams streams{};
    std::ptrdiff_t fetched_bytes = 0;
  };

  void start_workers();
  void stop_workers();
  void work(int thread);
  void run_available_tasks(int thread);
  void announce_job();
  void wait_for_job(std::uint32_t seen, Share& own);

  std::vector<cpu_set_t> cores_;  // One a thread; empty if threads are not pinned.
  std::vector<Share> shares_;
  std::vector<pthread_t> workers_;
  pid_t process_;
  const Task* task_ = nullptr;
  alignas(64) std::atomic<std::uint32_t> job_number_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<std::int64_t> unfinished_{0};
};

}  // namespace pestle
