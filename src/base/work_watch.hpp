// Lets a caller stop long work on a text or a schema, and see its memory, through layers that know of
// neither.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>

namespace pestle {

/// It is no `Error`, so that nothing takes it for a fault of the input and tries another way.
struct WorkStopped : std::exception {
  const char* what() const noexcept override { return "the work was stopped"; }
};

/// Is asked whenever some work is about to hold more bytes than it yet has. An empty one allows any.
using MemoryTest = std::function<bool(std::size_t bytes)>;

/// While one lives, `check_work` on its thread reports to it.
class WorkWatch {
 public:
  explicit WorkWatch(const std::atomic<bool>& cancel, MemoryTest allows = {});
  /// One that stops nothing, for work that is done once for all callers.
  WorkWatch();
  WorkWatch(const WorkWatch&) = delete;
  WorkWatch& operator=(const WorkWatch&) = delete;
  ~WorkWatch();

 private:
  friend void check_work(std::size_t bytes);

  WorkWatch* outer_;
  const std::atomic<bool>& cancel_;
  MemoryTest allows_;
  std::size_t allowed_bytes_ = 0;
};

/// Throws `WorkStopped` if this thread's work has been cancelled, or may not hold so many bytes at once. It
/// takes a few nanoseconds, so call it in any loop whose length the input decides.
void check_work(std::size_t bytes = 0);

}  // namespace pestle
