#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/thread_pool.hpp"
#include "base/topology.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> runs(job % 37);
      pool.run(std::ssize(runs),
               [&](std::int64_t task, int thread) { runs[task] += thread < threads ? 1 : 100; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, WakesWorkersThatHaveGoneToSleep) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::atomic<int> arrived = 0;
  std::atomic<int> threads_seen = 0;
  // No task ends until all three have started, so each needs a thread of its own.
  pool.run(3, [&](std::int64_t /*task*/, int thread) {
    threads_seen |= 1 << thread;
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(threads_seen, 0b111);
}

TEST(ThreadPool, LeavesTheCallersAffinityAsItWas) {
  const auto affinity = [] {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    return set;
  };
  const cpu_set_t before = affinity();
  const ThreadPool pool(static_cast<int>(usable_cores().size()));
  {
    const ThreadPool::CallerPin pin(pool);
    const cpu_set_t during = affinity();
    EXPECT_TRUE(CPU_EQUAL(&during, usable_cores().data()));
    EXPECT_EQ(usable_cores().size(), 1U);
  }
  const cpu_set_t after = affinity();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(ThreadPool, AForkedChildDoesTheWorkAlone) {
  auto pool = std::make_unique<ThreadPool>(3);
  const pid_t child = fork();
  if (child == 0) {
    int total = 0;
    pool->run(10, [&](std::int64_t task, int /*thread*/) { total += static_cast<int>(task); });
    pool.reset();
    _exit(total);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 45);
}

class Cgroups : public testing::Test {
 public:
  void write(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, content);
  }

  test::TemporaryFolder root;
};

TEST_F(Cgroups, TheTightestAncestorOfVersionTwoDecides) {
  write("proc/self/cgroup", "0::/user/job\n");
  write("sys/fs/cgroup/user/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/user/job/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/user/memory.max", "max\n");
  write("sys/fs/cgroup/user/job/memory.max", "4096\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.memory_bytes, 4096U);
  EXPECT_EQ(default_thread_count(64, limits), 3);
  EXPECT_EQ(default_thread_count(2, limits), 2);
}

TEST_F(Cgroups, MemoryAboveTheHighMarkIsNotFreeButIsUsable) {
  write("proc/self/cgroup", "0::/user/job\n");
  write("proc/meminfo", "MemTotal: 64 kB\nMemAvailable: 16 kB\n");
  write("sys/fs/cgroup/user/job/memory.high", "max\n");
  EXPECT_EQ(free_memory_bytes(root.path()), 16384U);
  write("sys/fs/cgroup/user/memory.high", "8192\n");
  EXPECT_EQ(free_memory_bytes(root.path()), 8192U);
  EXPECT_FALSE(read_cgroup_limits(root.path()).memory_bytes);
}

TEST_F(Cgroups, AContainerSeesItsVersionOneGroupAtTheTop) {
  write("proc/self/cgroup", "5:pids:/docker/a\n4:cpu,cpuacct:/docker/a\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(default_thread_count(64, read_cgroup_limits(root.path())), 1);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(default_thread_count(64, read_cgroup_limits(root.path())), 64);
}

}  // namespace
}  // namespace pestle
