#include "blas/dense/team.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "base/error.hpp"

namespace pestle::blas::dense {
namespace {

/// Pinning the caller takes three system calls, which a product of this many threads' work does not notice.
constexpr int shares_worth_pinning = 32;

/// Held while hwloc runs, whose own lock a fork must not catch closed.
std::mutex starting;
/// How many forks lie between the first process and this one.
int generation = 0;

void watch_forks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_atfork([] { starting.lock(); }, [] { starting.unlock(); },
                   [] {
                     ++generation;
                     starting.unlock();
                   });
  });
}

}  // namespace

Workspace::Workspace(const Blocking& blocking)
    : block_room_(2 * blocking.block_floats),
      memory_((2 * block_room_ + blocking.sums_floats) * sizeof(float)) {}

void Crew::run(std::int64_t tasks, FunctionRef<void(std::int64_t, const Crew&)> task) const {
  const auto run_one = [&](std::int64_t index, int thread) {
    task(index, {.kernels = kernels, .blocking = blocking, .workspaces = workspaces.subspan(thread, 1)});
  };
  if (threads > 1) return pool->run(tasks, run_one);
  for (std::int64_t index = 0; index < tasks; ++index) run_one(index, 0);
}

Team::Team(Isa isa, std::optional<int> threads, const std::optional<Blocking>& blocking) : kernels_(isa) {
  watch_forks();
  const std::lock_guard lock(starting);
  blocking_ = blocking ? *blocking : choose_blocking(cache_sizes());
  threads_ = threads ? *threads : default_thread_count();
  if (threads_ < 1 || threads_ > ThreadPool::max_threads)
    reject_argument("threads must be from 1 to {}, not {}", ThreadPool::max_threads, threads_);
}

Team::~Team() {
  for (const std::atomic<Workspace*>& spare : spares_) delete spare.load();
}

void Team::run(double work, FunctionRef<void(const Crew&)> job) {
  if (work < 2.0 * blocking_.thread_work || taken_.test_and_set(std::memory_order_acquire))
    return run_alone(job);
  const auto release = [](std::atomic_flag* flag) { flag->clear(std::memory_order_release); };
  const std::unique_ptr<std::atomic_flag, decltype(release)> turn(&taken_, release);
  run_with_pool(work, job);
}

void Team::start_pool() {
  const std::lock_guard lock(starting);
  pool_.reset();
  try {
    pool_ = std::make_unique<ThreadPool>(threads_);
  } catch (const Error&) {
    // The system has no more threads to give, and one computes the same result.
    pool_ = std::make_unique<ThreadPool>(1);
  }
  while (std::ssize(workspaces_) < pool_->size())
    workspaces_.push_back(std::make_unique<Workspace>(blocking_));
  pool_generation_ = generation;
}

void Team::run_with_pool(double work, FunctionRef<void(const Crew&)> job) {
  if (pool_generation_ != generation) start_pool();
  const double shares = work / blocking_.thread_work;
  std::optional<ThreadPool::CallerPin> pin;
  if (shares >= shares_worth_pinning) pin.emplace(*pool_);
  const auto threads = static_cast<int>(std::min<double>(pool_->size(), shares));
  job({kernels_, blocking_, threads, pool_.get(), workspaces_, &shared_});
}

void Team::run_alone(FunctionRef<void(const Crew&)> job) {
  std::unique_ptr<Workspace> workspace;
  for (std::atomic<Workspace*>& spare : spares_) {
    if (spare.load(std::memory_order_relaxed) != nullptr) workspace.reset(spare.exchange(nullptr));
    if (workspace) break;
  }
  if (!workspace) workspace = std::make_unique<Workspace>(blocking_);
  job({.kernels = kernels_, .blocking = blocking_, .workspaces = {&workspace, 1}});
  for (std::atomic<Workspace*>& spare : spares_) {
    workspace.reset(spare.exchange(workspace.release()));
    if (!workspace) break;
  }
}

}  // namespace pestle::blas::dense
