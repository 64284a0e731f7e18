#include "cpu/shared_pool.hpp"

#include <pthread.h>

#include <vector>

#include "base/topology.hpp"

namespace pestle::cpu {

struct SharedPool::Registry {
  struct Entry {
    std::weak_ptr<SharedPool> pool;
    /// Where its threads run. After a fork they are gone, and this is empty.
    cpu_set_t affinity;
  };

  Registry() {
    ::pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().start_child(); });
  }

  /// Never destroyed: other threads may load models while the process exits.
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  void start_child() {
    for (Entry& entry : entries) {
      CPU_ZERO(&entry.affinity);
      // The threads that had a turn, or waited for one, are not in the child.
      if (const auto pool = entry.pool.lock()) std::construct_at(&pool->queue_);
    }
    mutex.unlock();
  }

  std::mutex mutex;
  std::vector<Entry> entries;
};

std::shared_ptr<SharedPool> SharedPool::acquire(std::optional<int> threads, bool always_shared) {
  const int cores = default_thread_count();
  const int size = threads.value_or(cores);
  if (!always_shared && size <= cores / 2) return std::make_shared<SharedPool>(size);

  cpu_set_t affinity{};
  ::sched_getaffinity(0, sizeof affinity, &affinity);
  Registry& registry = Registry::get();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.entries, [](const Registry::Entry& entry) { return entry.pool.expired(); });
  for (const Registry::Entry& entry : registry.entries) {
    std::shared_ptr<SharedPool> pool = entry.pool.lock();
    if (pool && pool->size() == size && CPU_EQUAL(&entry.affinity, &affinity)) return pool;
  }
  auto pool = std::make_shared<SharedPool>(size);
  registry.entries.push_back({pool, affinity});
  return pool;
}

bool SharedPool::is_wanted() {
  const std::scoped_lock lock(queue_.mutex);
  return queue_.issued - queue_.served > 1;
}

SharedPool::Turn::Turn(SharedPool& pool) : pool_(pool) {
  Queue& queue = pool_.queue_;
  std::unique_lock lock(queue.mutex);
  queue.changed.wait(lock, [&queue, ticket = queue.issued++] { return queue.served == ticket; });
}

SharedPool::Turn::~Turn() {
  Queue& queue = pool_.queue_;
  const std::scoped_lock lock(queue.mutex);
  ++queue.served;
  queue.changed.notify_all();
}

}  // namespace pestle::cpu
