// Stands in for base/topology.cpp in the cross build, which has no hwloc.
#include "base/topology.hpp"

namespace pestle {

std::vector<cpu_set_t> usable_cores() { return {}; }
CacheSizes cache_sizes() { return {}; }
CgroupLimits read_cgroup_limits(const std::filesystem::path& /*root*/) { return {}; }
int default_thread_count(int /*cores*/, const CgroupLimits& /*limits*/) { return 1; }
int default_thread_count() { return 1; }
std::uint64_t usable_memory_bytes() { return std::uint64_t{1} << 32; }

}  // namespace pestle
