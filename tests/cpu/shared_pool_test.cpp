#include "cpu/shared_pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "base/topology.hpp"
#include "cpu/cpu_device.hpp"

namespace pestle::cpu {
namespace {

TEST(SharedPool, IsSharedUnlessTwoFitSideBySide) {
  const auto whole = SharedPool::acquire(std::nullopt, false);
  EXPECT_EQ(SharedPool::acquire(default_thread_count(), false), whole);
  EXPECT_NE(SharedPool::acquire(default_thread_count() + 1, true), whole);
  const auto single = SharedPool::acquire(1, true);
  EXPECT_EQ(SharedPool::acquire(1, true), single);
  EXPECT_EQ(SharedPool::acquire(1, false) == single, default_thread_count() == 1);
}

TEST(SharedPool, RunsTheJobsOfSeveralCallersOneAtATime) {
  const auto pool = SharedPool::acquire(2, true);
  std::vector<int> counts(16);
  const auto work = [&] {
    for (int job = 0; job < 200; ++job) {
      const SharedPool::Turn turn(*pool);
      pool->threads().run(std::ssize(counts), [&](std::int64_t task, int /*thread*/) { ++counts[task]; });
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(counts, std::vector<int>(16, 400));
}

TEST(SharedPool, EndlessWorkGivesWayToAnotherDevice) {
  CpuDevice device({.threads = 2, .share_threads = true});
  std::atomic<bool> started = false;
  std::thread endless([&] { device.repeat_on_each_thread([&](int /*thread*/) { return started = true; }); });
  while (!started) std::this_thread::yield();
  const auto pool = SharedPool::acquire(2, true);
  const SharedPool::Turn turn(*pool);
  EXPECT_FALSE(pool->is_wanted());
  endless.join();
}

TEST(SharedPool, AChildDoesNotWaitForATurnThatItsParentHolds) {
  const auto pool = SharedPool::acquire(1, true);
  const SharedPool::Turn held(*pool);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    const SharedPool::Turn own(*pool);
    ::_exit(SharedPool::acquire(1, true) == pool ? 1 : 0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace pestle::cpu
