// The threads and working memory of dense products, and how callers share them.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "base/page_memory.hpp"
#include "base/thread_pool.hpp"
#include "blas/dense/tuning.hpp"

namespace pestle::blas::dense {

/// One thread's buffers.
class Workspace {
 public:
  explicit Workspace(const Blocking& blocking);

  /// Each of these holds `block_floats`, and padding.
  float* a_block() const { return reinterpret_cast<float*>(memory_.data()); }
  float* b_block() const { return a_block() + block_room_; }
  float* sums() const { return b_block() + block_room_; }

 private:
  std::int64_t block_room_;
  PageMemory memory_;
};

/// The threads that one product has to itself.
struct Crew {
  const Kernels& kernels;
  const Blocking& blocking;
  int threads = 1;
  ThreadPool* pool = nullptr;
  /// One for each thread of the pool, or just the caller's.
  std::span<const std::unique_ptr<Workspace>> workspaces;
  /// Where a buffer for all threads is kept from one product to the next; null if there is to be none.
  std::optional<PageMemory>* shared = nullptr;

  /// Gives each task a crew of just the thread that runs it.
  void run(std::int64_t tasks, FunctionRef<void(std::int64_t task, const Crew& alone)> task) const;
  const Workspace& workspace() const { return *workspaces.front(); }
};

/// Safe to use from many threads at once, and in a forked child.
class Team {
 public:
  /// By default, as many threads as affinity, cores and the cgroup quota allow, and blocks for the caches.
  Team(Isa isa, std::optional<int> threads, const std::optional<Blocking>& blocking = std::nullopt);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  const Kernels& kernels() const { return kernels_; }
  const Blocking& blocking() const { return blocking_; }
  int threads() const { return threads_; }

  /// Runs `job` with the threads that `work` multiply-adds are worth, or alone if another caller has them.
  void run(double work, FunctionRef<void(const Crew&)> job);

 private:
  void run_with_pool(double work, FunctionRef<void(const Crew&)> job);
  void run_alone(FunctionRef<void(const Crew&)> job);
  void start_pool();

  Kernels kernels_;
  Blocking blocking_;
  int threads_;

  /// Guards the next four. Nobody waits for it, so a thread that a fork left behind blocks no one.
  std::atomic_flag taken_;
  std::unique_ptr<ThreadPool> pool_;
  int pool_generation_ = -1;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  std::optional<PageMemory> shared_;

  /// Owned workspaces that callers who ran alone have left for the next.
  std::array<std::atomic<Workspace*>, 64> spares_{};
};

}  // namespace pestle::blas::dense
