// The work that is going on outside Python, which must end before the process destroys what it uses.
#pragma once

#include <atomic>
#include <memory>

namespace pestle::python {

using CancelFlag = std::shared_ptr<std::atomic<bool>>;

/// Counts as work for as long as it lives.
class Activity {
 public:
  explicit Activity(CancelFlag cancel = nullptr);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// Cancels every activity and waits for its end. A thread that starts another waits for ever.
  static void end_all();

 private:
  CancelFlag cancel_;
};

}  // namespace pestle::python
