#include "base/work_watch.hpp"

#include <utility>

namespace pestle {
namespace {

thread_local WorkWatch* current_watch = nullptr;
const std::atomic<bool> never_cancelled = false;

}  // namespace

WorkWatch::WorkWatch(const std::atomic<bool>& cancel, MemoryTest allows)
    : outer_(std::exchange(current_watch, this)), cancel_(cancel), allows_(std::move(allows)) {}

WorkWatch::WorkWatch() : WorkWatch(never_cancelled) {}

WorkWatch::~WorkWatch() { current_watch = outer_; }

void check_work(std::size_t bytes) {
  WorkWatch* const watch = current_watch;
  if (watch == nullptr) return;
  if (watch->cancel_.load(std::memory_order_relaxed)) throw WorkStopped();
  if (bytes <= watch->allowed_bytes_) return;
  if (watch->allows_ && !watch->allows_(bytes)) throw WorkStopped();
  watch->allowed_bytes_ = bytes;
}

}  // namespace pestle
