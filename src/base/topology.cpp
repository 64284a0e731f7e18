#include "base/topology.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <memory>
#include <string>
#include <thread>

namespace pestle {
namespace {

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

/// An unlimited group's files hold "max" or -1, which read as no number or as a negative one.
void read_group(const std::filesystem::path& group, CgroupLimits& limits) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) tighten(limits.cpus, quota / period);
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    std::uint64_t bytes = 0;
    if (std::ifstream(group / name) >> bytes) tighten(limits.memory_bytes, bytes);
  }
  if (std::uint64_t bytes = 0; std::ifstream(group / "memory.high") >> bytes)
    tighten(limits.high_memory_bytes, bytes);
}

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// Null if the system cannot be read. Each type of object that is left out makes that quicker.
Topology load_topology(std::initializer_list<hwloc_obj_type_t> types) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return {nullptr, hwloc_topology_destroy};
  Topology owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  for (const hwloc_obj_type_t type : types)
    hwloc_topology_set_type_filter(topology, type, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology) != 0) owner.reset();
  return owner;
}

/// Where cores differ, the least that any of them has.
std::optional<std::int64_t> cache_per_core(hwloc_topology_t topology, hwloc_obj_type_t level) {
  std::optional<std::int64_t> bytes;
  for (hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0); cache != nullptr;
       cache = cache->next_cousin) {
    const int cores = hwloc_get_nbobjs_inside_cpuset_by_type(topology, cache->cpuset, HWLOC_OBJ_CORE);
    if (cache->attr->cache.size > 0)
      tighten<std::int64_t>(bytes, cache->attr->cache.size / std::max(cores, 1));
  }
  return bytes;
}

}  // namespace

std::vector<cpu_set_t> usable_cores() {
  cpu_set_t allowed;
  const Topology owner = load_topology({HWLOC_OBJ_CORE});
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !owner) return {};
  hwloc_topology_t topology = owner.get();

  std::vector<cpu_set_t> cores;
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology, depth, 0); core != nullptr;
       core = core->next_cousin) {
    cpu_set_t threads;
    hwloc_cpuset_to_glibc_sched_affinity(topology, core->cpuset, &threads, sizeof threads);
    CPU_AND(&threads, &threads, &allowed);
    if (CPU_COUNT(&threads) > 0) cores.push_back(threads);
  }
  return cores;
}

CacheSizes cache_sizes() {
  const CacheSizes usual;
  const Topology topology =
      load_topology({HWLOC_OBJ_CORE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE});
  if (!topology) return usual;
  return {cache_per_core(topology.get(), HWLOC_OBJ_L1CACHE).value_or(usual.level1),
          cache_per_core(topology.get(), HWLOC_OBJ_L2CACHE).value_or(usual.level2),
          cache_per_core(topology.get(), HWLOC_OBJ_L3CACHE).value_or(usual.level3)};
}

CgroupLimits read_cgroup_limits(const std::filesystem::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, number, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (!controllers.empty() && controllers != "memory" && controllers.find("cpu") == std::string::npos)
      continue;
    // Every ancestor's limit binds too, and a container sees its own group at the top.
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    read_group(group, limits);
    for (const auto& part : std::filesystem::path(path).relative_path()) read_group(group /= part, limits);
  }
  return limits;
}

int default_thread_count(int cores, const CgroupLimits& limits) {
  const double paid_for = std::ceil(limits.cpus.value_or(cores));
  return std::max(1, static_cast<int>(std::min<double>(cores, paid_for)));
}

int default_thread_count() {
  const std::size_t cores = usable_cores().size();
  return default_thread_count(static_cast<int>(cores > 0 ? cores : std::thread::hardware_concurrency()),
                              read_cgroup_limits());
}

std::uint64_t usable_memory_bytes() {
  std::optional<std::uint64_t> bytes = read_cgroup_limits().memory_bytes;
  tighten<std::uint64_t>(bytes, ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  rlimit address_space{};
  if (::getrlimit(RLIMIT_AS, &address_space) == 0) tighten<std::uint64_t>(bytes, address_space.rlim_cur / 2);
  return *bytes;
}

std::uint64_t free_memory_bytes(const std::filesystem::path& root) {
  const std::uint64_t high =
      read_cgroup_limits(root).high_memory_bytes.value_or(std::numeric_limits<std::uint64_t>::max());
  std::ifstream figures(root / "proc/meminfo");
  std::uint64_t kibibytes = 0;
  for (std::string word; figures >> word;) {
    if (word == "MemAvailable:" && figures >> kibibytes) return std::min(kibibytes << 10, high);
  }
  return high;
}

}  // namespace pestle
