// How much of the machine this process may use.
#pragma once

#include <sched.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace pestle {

/// For each physical core that the calling thread may run on, its hardware threads.
std::vector<cpu_set_t> usable_cores();

/// Bytes of data cache for each core: a cache that cores share is divided among them.
struct CacheSizes {
  std::int64_t level1 = 32 << 10;
  std::int64_t level2 = 512 << 10;
  std::int64_t level3 = 2 << 20;
};

/// A level that the system does not describe keeps its default.
CacheSizes cache_sizes();

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<std::uint64_t> memory_bytes;
  /// `memory.high`, above which the process is not killed but slowed to a crawl.
  std::optional<std::uint64_t> high_memory_bytes;
};

/// The tightest limits of the process's control groups, version 1 or 2. `root` is where /proc and /sys are.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// One thread a core, or as many as the quota pays for.
int default_thread_count(int cores, const CgroupLimits& limits);
/// The same, for the calling thread and its process.
int default_thread_count();

/// The least of physical memory, the control group's limit, and half of the address-space limit.
std::uint64_t usable_memory_bytes();
/// What the system could give now without swapping or throttling; no limit if it does not say.
std::uint64_t free_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace pestle
