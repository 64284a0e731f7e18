// Ranks on one host divide it.
#pragma once

#include <optional>

#include "comm/job.hpp"

namespace pestle::comm {

struct HostShare {
  int ranks = 1;  ///< On this host.
  int index = 0;  ///< This rank's, among them.
  int threads = 1;
};

/// Every rank calls it, with the threads that it was told to have, if any. Ranks that may run on the same
/// cores each take an equal part of them: the calling thread, and those that it starts, are held to that.
HostShare divide_host(Job& job, std::optional<int> threads, const Observer& observer);

}  // namespace pestle::comm
