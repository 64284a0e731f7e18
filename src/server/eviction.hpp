// Which loaded models have to go so that another fits.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

namespace pestle::server {

/// A loaded model, as far as that choice goes.
struct Tenant {
  std::int64_t bytes = 0;
  std::chrono::steady_clock::time_point last_use;
  int leases = 0;
  /// It takes no new requests, and unloads when it has no lease.
  bool is_leaving = false;
  bool was_leaving = false;  ///< When the choice was last made.
};

/// Some of `tenants` that free `bytes` or more, none of which could be spared; nothing if all would not do.
/// Idle ones are preferred, and among them the least recently used.
std::optional<std::vector<Tenant*>> choose_to_evict(std::vector<Tenant*> tenants, std::int64_t bytes);

}  // namespace pestle::server
