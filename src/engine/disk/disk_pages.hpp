// One model's pages in a prefix cache on disk.
//
// A page's key is a hash of its tokens and of the key before it. The first has the model's identity and the
// salt before it. So there is no index to keep: a prompt names the files that it could use.
#pragma once

#include <string>

#include "compiler/plan.hpp"
#include "engine/disk/disk_cache.hpp"
#include "engine/executor.hpp"
#include "engine/scheduler.hpp"

namespace pestle::engine {

/// Has the scheduler save its pages, and restore them. `identity` must differ for plans whose bits can.
void keep_pages_on_disk(Scheduler& scheduler, Executor& executor, const compiler::Plan& plan,
                        DiskCache& cache, const std::string& identity);

}  // namespace pestle::engine
