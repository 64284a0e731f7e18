#include "server/eviction.hpp"

#include <algorithm>
#include <tuple>

namespace pestle::server {

std::optional<std::vector<Tenant*>> choose_to_evict(std::vector<Tenant*> tenants, std::int64_t bytes) {
  // If the choice among busy ones changed with each use, none of them would ever run out of requests.
  std::ranges::sort(tenants, {}, [](const Tenant* tenant) {
    return std::tuple(tenant->leases > 0, !tenant->was_leaving, tenant->last_use);
  });
  std::int64_t surplus = -bytes;
  for (const Tenant* tenant : tenants) surplus += tenant->bytes;
  if (surplus < 0) return std::nullopt;
  std::vector<Tenant*> evicted;
  for (; !tenants.empty(); tenants.pop_back()) {
    if (tenants.back()->bytes <= surplus) {
      surplus -= tenants.back()->bytes;
    } else {
      evicted.push_back(tenants.back());
    }
  }
  return evicted;
}

}  // namespace pestle::server
