#include "comm/host_share.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/topology.hpp"

namespace pestle::comm {

HostShare divide_host(Job& job, std::optional<int> threads, const Observer& observer) {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  const std::vector<std::string> masks = job.share({reinterpret_cast<const char*>(&allowed), sizeof allowed});
  HostShare share{.ranks = 0};
  int sharers = 0;
  int place = 0;
  for (int rank = 0; rank < job.size(); ++rank) {
    if (rank == job.rank()) {
      share.index = share.ranks;
      place = sharers;
    }
    if (job.hosts()[rank] != job.hosts()[job.rank()]) continue;
    ++share.ranks;
    if (masks[rank] == masks[job.rank()]) ++sharers;
  }

  const std::vector<cpu_set_t> cores = usable_cores();
  const int own_cores = static_cast<int>(cores.size()) / sharers;
  CgroupLimits limits = read_cgroup_limits();
  if (limits.cpus) *limits.cpus /= share.ranks;
  share.threads = threads.value_or(default_thread_count(own_cores, limits));
  if (sharers > 1 && share.threads <= own_cores) {
    cpu_set_t own{};
    for (const cpu_set_t& core : std::span(cores).subspan(place * own_cores, own_cores))
      CPU_OR(&own, &own, &core);
    ::sched_setaffinity(0, sizeof own, &own);
  }
  const auto processors = static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
  if (sharers == 1 && cores.size() == 1 && processors >= 2 * share.ranks * CPU_COUNT(&allowed)) {
    observer.warn("this rank is bound to one core; mpirun --bind-to none lets it use more");
  }
  return share;
}

}  // namespace pestle::comm
