// The models that come and go, and the thread that loads and unloads them.
//
// Requests for models that are not loaded are met in the order in which the models were first asked for. A
// later model may go first only if it fits in memory that no earlier one is waiting for.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/function_ref.hpp"
#include "server/exchange.hpp"
#include "server/model_store.hpp"

namespace pestle::server {

struct Refusal;

struct SwapStats {
  // Now.
  std::int64_t budget_bytes = 0;
  std::int64_t reserved_bytes = 0;
  std::int64_t waiting_requests = 0;
  // Since the start.
  std::int64_t loads = 0;
  std::int64_t failed_loads = 0;
  std::int64_t unloads = 0;
};

/// Any thread may call any method, and none waits for a load.
class ModelSwapper {
 public:
  /// A request's place in the queue, and then its lease or its refusal. It must not outlive the swapper.
  using Wait = std::shared_ptr<const void>;

  explicit ModelSwapper(const ModelStore& store);
  /// Cancels the load in hand, and unloads every model. Leases may be let go of afterwards, but not used.
  ~ModelSwapper();

  const ModelStore& store() const { return store_; }

  /// Null if the model is not loaded, or has to make room for another.
  Lease try_lease(std::string_view name);
  /// Calls `wake` once when the wait is over, unless it has been destroyed. `wake` runs under the swapper's
  /// lock, so it must neither call the swapper nor destroy a wait or a lease.
  Wait await(const Exchange& exchange, ModelCard model, std::function<void()> wake);
  /// What the request has waited for, or null if it has not waited. Throws the `Refusal` if there is one.
  Lease awaited_by(const Exchange& exchange) const;

  void keep_for(std::string_view name, double seconds);

  /// Nothing unless it is loaded.
  std::optional<ModelCard> card_of(std::string_view name) const;
  std::vector<ModelCard> cards() const;
  /// These leases do not count as use.
  std::vector<Lease> loaded() const;
  SwapStats stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Resident;
  struct Waiter;
  class Hold;

  /// Leases share it, since they may outlive the swapper.
  struct Monitor {
    std::mutex mutex;
    std::condition_variable changed;
  };

  /// The requests that wait for one model. Only the swapper's thread removes one.
  struct Demand {
    ModelCard model;
    std::optional<LoadPlan> plan;
    std::vector<Waiter*> waiters;
  };

  Lease hold(const std::shared_ptr<Resident>& resident, bool is_use) const;
  std::int64_t reserved_bytes() const;

  // For the swapper's thread. Those that take the lock let go of it while they work.
  void work();
  bool unload_expired(Lock& lock);
  bool advance_demands(Lock& lock);
  void sleep(Lock& lock);
  void plan(Demand& demand, Lock& lock);
  void load(Demand& demand, Lock& lock);
  void unload(const Resident& resident, std::string_view reason, Lock& lock);
  bool attempt(Demand& demand, Lock& lock, FunctionRef<void()> step);
  void grant(Demand& demand, const std::shared_ptr<Resident>& resident);
  void refuse(Demand& demand, const Refusal& refusal);

  const ModelStore& store_;
  const std::shared_ptr<Monitor> monitor_ = std::make_shared<Monitor>();
  std::map<std::string, std::shared_ptr<Resident>, std::less<>> residents_;
  std::list<Demand> demands_;
  std::map<const Exchange*, Waiter*> waiters_;
  SwapStats counts_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace pestle::server
