#include "base/thread_pool.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <thread>

#include "base/error.hpp"
#include "base/integers.hpp"
#include "base/memory_caps.hpp"
#include "base/topology.hpp"

namespace pestle {
namespace {

// Long enough to span the sampling between two steps; waking a sleeper costs about 50 microseconds.
constexpr std::chrono::milliseconds time_before_sleep{2};

/// Of each stream; together they take half of a 512 KiB L2.
constexpr std::ptrdiff_t read_ahead_bytes = 64 << 10;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Spins for a few microseconds, then offers the core to anyone else who wants it.
template <class Condition>
bool spin_briefly(const Condition& done) {
  for (int spin = 0; spin < 256; ++spin) {
    if (done()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(std::optional<int> threads) : cores_(usable_cores()), process_(::getpid()) {
  const auto cores = static_cast<int>(cores_.empty() ? std::thread::hardware_concurrency() : cores_.size());
  const int count = threads ? *threads : default_thread_count(cores, read_cgroup_limits());
  if (count < 1 || count > max_threads)
    reject_argument("threads must be from 1 to {}, not {}", max_threads, count);
  // With cores to spare, fixed places would stack every process on the same first few.
  if (count != cores || count == 1) cores_.clear();
  shares_ = std::vector<Share>(count);
  start_workers();
}

ThreadPool::~ThreadPool() { stop_workers(); }

void ThreadPool::start_workers() {
  workers_.reserve(size());
  // Workers inherit a full mask, so that the host program's signals go to its own threads.
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &original);
  const auto entry = [](void* argument) -> void* {
    const auto* share = static_cast<Share*>(argument);
    share->pool->work(static_cast<int>(share - share->pool->shares_.data()));
    return nullptr;
  };
  int status = 0;
  for (int thread = 1; thread < size() && status == 0; ++thread) {
    shares_[thread].pool = this;
    pthread_t worker{};
    status = pthread_create(&worker, nullptr, entry, &shares_[thread]);
    if (status == 0) workers_.push_back(worker);
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  if (status == 0) return;
  stop_workers();
  errno = status;
  fail("cannot start {} threads: {}{}", size(), errno_text(), memory_cap_note());
}

void ThreadPool::stop_workers() {
  if (::getpid() != process_) return;  // A forked child has no workers to join.
  stopping_ = true;
  announce_job();
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
}

void ThreadPool::run(std::int64_t tasks, Task task) {
  if (tasks == 1 || size() == 1) {
    for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  unfinished_.store(tasks, std::memory_order_relaxed);
  for (int thread = 0; thread < size(); ++thread) {
    const Range share = even_part(tasks, size(), thread);
    shares_[thread].range.store(share.end << 32 | share.begin, std::memory_order_release);
  }
  announce_job();
  run_available_tasks(0);
  while (!spin_briefly([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::run_available_tasks(int thread) {
  std::int64_t finished = 0;
  for (int offset = 0; offset < size(); ++offset) {
    std::atomic<std::uint64_t>& range = shares_[(thread + offset) % size()].range;
    // Others' tasks are taken from the far end, which leaves the owner's memory streams unbroken.
    const bool own = offset == 0;
    std::uint64_t seen = range.load(std::memory_order_relaxed);
    while ((seen & UINT32_MAX) < seen >> 32) {
      const std::uint64_t rest = own ? seen + 1 : seen - (std::uint64_t{1} << 32);
      if (!range.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed))
        continue;
      // The claim keeps the job open, so task_ is this job's even for a worker that woke late.
      (*task_)(static_cast<std::int64_t>(own ? seen & UINT32_MAX : rest >> 32), thread);
      ++finished;
      seen = rest;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  if (!cores_.empty()) ::sched_setaffinity(0, sizeof(cpu_set_t), &cores_[thread]);
  while (true) {
    const std::uint32_t seen = job_number_;
    if (stopping_) return;
    run_available_tasks(thread);
    wait_for_job(seen, shares_[thread]);
  }
}

void ThreadPool::announce_job() {
  ++job_number_;
  if (sleepers_ > 0) ::syscall(SYS_futex, &job_number_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void ThreadPool::read_ahead(int thread, const Streams& streams) {
  shares_[thread].streams = streams;
  shares_[thread].fetched_bytes = 0;
}

void ThreadPool::wait_for_job(std::uint32_t seen, Share& own) {
  const auto announced = [&] { return job_number_.load(std::memory_order_relaxed) != seen; };
  for (; own.fetched_bytes < read_ahead_bytes && !announced(); own.fetched_bytes += 64) {
    for (const std::byte* stream : own.streams) {
      if (stream != nullptr) __builtin_prefetch(stream + own.fetched_bytes, 0, 2);
    }
    relax();
  }
  if (spin_briefly(announced)) return;
  const auto bedtime = std::chrono::steady_clock::now() + time_before_sleep;
  while (std::chrono::steady_clock::now() < bedtime) {
    if (spin_briefly(announced)) return;
  }
  ++sleepers_;
  while (job_number_ == seen)
    ::syscall(SYS_futex, &job_number_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  --sleepers_;
}

ThreadPool::CallerPin::CallerPin(const ThreadPool& pool) {
  cpu_set_t original;
  if (pool.cores_.empty() || ::sched_getaffinity(0, sizeof original, &original) != 0) return;
  cpu_set_t core;
  CPU_AND(&core, &original, pool.cores_.data());
  if (::sched_setaffinity(0, sizeof core, &core) == 0) original_ = original;
}

ThreadPool::CallerPin::~CallerPin() {
  if (original_) ::sched_setaffinity(0, sizeof(cpu_set_t), &*original_);
}

}  // namespace pestle
