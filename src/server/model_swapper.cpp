#include "server/model_swapper.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/byte_count.hpp"
#include "base/memory_caps.hpp"
#include "server/eviction.hpp"
#include "server/log.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

using SwapClock = std::chrono::steady_clock;

/// About thirty years. A longer stay would overflow the clock.
constexpr double longest_stay_seconds = 1e9;

Refusal too_large(const ModelCard& model, std::int64_t bytes, const ModelBudget& budget) {
  const std::string pinned =
      fmt::format(", of which the models that stay loaded take {}", format_bytes(budget.pinned_bytes));
  return {
      400,
      fmt::format("the model '{}' needs {} of memory and can never fit: the server's --model-memory is {}{}",
                  model.name, format_bytes(bytes), format_bytes(budget.bytes),
                  budget.pinned_bytes > 0 ? pinned : ""),
      "model_too_large", "model"};
}

}  // namespace

struct ModelSwapper::Resident : Tenant {
  ModelCard card;
  std::shared_ptr<const ServedModel> model;
  double idle_seconds = 0;
  int readers = 0;  ///< Leases that do not count as use.

  /// If no further request comes.
  std::optional<SwapClock::time_point> expiry() const {
    if (!(idle_seconds >= 0 && idle_seconds < longest_stay_seconds)) return std::nullopt;
    return (leases > 0 ? SwapClock::now() : last_use) +
           std::chrono::duration_cast<SwapClock::duration>(std::chrono::duration<double>(idle_seconds));
  }

  bool has_expired() const {
    const auto end = expiry();
    return leases == 0 && end && *end <= SwapClock::now();
  }

  ModelCard describe() const {
    ModelCard described = card;
    described.describe_loaded(*model);
    if (const auto end = expiry(); end && described.loaded) {
      described.loaded->expires =
          std::time(nullptr) + std::chrono::ceil<std::chrono::seconds>(*end - SwapClock::now()).count();
    }
    return described;
  }
};

/// What a lease owns. It does not own the model, whose own thread may be the last to let go of a lease.
class ModelSwapper::Hold {
 public:
  /// Under the lock.
  Hold(std::shared_ptr<Monitor> monitor, std::shared_ptr<Resident> resident, bool is_use)
      : monitor_(std::move(monitor)), resident_(std::move(resident)), is_use_(is_use) {
    count(1);
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  ~Hold() {
    const Lock lock(monitor_->mutex);
    if (count(-1) == 0) monitor_->changed.notify_one();
  }

 private:
  int count(int change) {
    if (is_use_) resident_->last_use = SwapClock::now();
    return (is_use_ ? resident_->leases : resident_->readers) += change;
  }

  std::shared_ptr<Monitor> monitor_;
  std::shared_ptr<Resident> resident_;
  bool is_use_;
};

struct ModelSwapper::Waiter {
  Waiter(ModelSwapper& owner, const Exchange& request, std::function<void()> on_end)
      : swapper(owner), exchange(&request), wake(std::move(on_end)) {}
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  ~Waiter() {
    const Lock lock(swapper.monitor_->mutex);
    swapper.waiters_.erase(exchange);
    for (Demand& demand : swapper.demands_) {
      if (std::erase(demand.waiters, this) > 0) swapper.monitor_->changed.notify_one();
    }
  }

  ModelSwapper& swapper;
  const Exchange* exchange;
  std::function<void()> wake;
  Lease lease;
  std::optional<Refusal> refusal;
};

ModelSwapper::ModelSwapper(const ModelStore& store) : store_(store), thread_([this] { work(); }) {}

ModelSwapper::~ModelSwapper() {
  {
    const Lock lock(monitor_->mutex);
    is_stopping_ = true;
  }
  monitor_->changed.notify_one();
  thread_.join();
  for (const auto& [name, resident] : residents_) resident->model.reset();
}

Lease ModelSwapper::hold(const std::shared_ptr<Resident>& resident, bool is_use) const {
  return {std::make_shared<Hold>(monitor_, resident, is_use), resident->model.get()};
}

Lease ModelSwapper::try_lease(std::string_view name) {
  const Lock lock(monitor_->mutex);
  const auto found = residents_.find(name);
  return found == residents_.end() || found->second->is_leaving ? nullptr : hold(found->second, true);
}

ModelSwapper::Wait ModelSwapper::await(const Exchange& exchange, ModelCard model,
                                       std::function<void()> wake) {
  const auto waiter = std::make_shared<Waiter>(*this, exchange, std::move(wake));
  const int max_waiting = store_.max_waiting(model);
  const Lock lock(monitor_->mutex);
  waiters_[&exchange] = waiter.get();
  auto demand =
      std::ranges::find_if(demands_, [&](const Demand& each) { return each.model.name == model.name; });
  if (demand == demands_.end()) demand = demands_.insert(demand, {std::move(model)});
  if (std::ssize(demand->waiters) < max_waiting) {
    demand->waiters.push_back(waiter.get());
    monitor_->changed.notify_one();
  } else {
    waiter->refusal.emplace(
        429, fmt::format("{} requests are waiting for this model to load (--max-queue)", max_waiting),
        "queue_full");
    waiter->wake();
  }
  return waiter;
}

Lease ModelSwapper::awaited_by(const Exchange& exchange) const {
  const Lock lock(monitor_->mutex);
  const auto found = waiters_.find(&exchange);
  if (found == waiters_.end()) return nullptr;
  if (const std::optional<Refusal>& refusal = found->second->refusal) throw Refusal(*refusal);
  return found->second->lease;
}

void ModelSwapper::keep_for(std::string_view name, double seconds) {
  const Lock lock(monitor_->mutex);
  const auto found = residents_.find(name);
  if (found == residents_.end()) return;
  found->second->idle_seconds = seconds;
  found->second->last_use = SwapClock::now();
  monitor_->changed.notify_one();
}

std::optional<ModelCard> ModelSwapper::card_of(std::string_view name) const {
  const Lock lock(monitor_->mutex);
  const auto found = residents_.find(name);
  if (found == residents_.end() || found->second->has_expired()) return std::nullopt;
  return found->second->describe();
}

std::vector<ModelCard> ModelSwapper::cards() const {
  std::vector<ModelCard> cards;
  const Lock lock(monitor_->mutex);
  for (const auto& [name, resident] : residents_) {
    if (!resident->has_expired()) cards.push_back(resident->describe());
  }
  return cards;
}

std::vector<Lease> ModelSwapper::loaded() const {
  std::vector<Lease> models;
  const Lock lock(monitor_->mutex);
  models.reserve(residents_.size());
  for (const auto& [name, resident] : residents_) models.push_back(hold(resident, false));
  return models;
}

SwapStats ModelSwapper::stats() const {
  const Lock lock(monitor_->mutex);
  SwapStats stats = counts_;
  stats.budget_bytes = store_.budget().bytes;
  stats.reserved_bytes = reserved_bytes();
  for (const Demand& demand : demands_) stats.waiting_requests += std::ssize(demand.waiters);
  return stats;
}

std::int64_t ModelSwapper::reserved_bytes() const {
  std::int64_t bytes = store_.budget().pinned_bytes;
  for (const auto& [name, resident] : residents_) bytes += resident->bytes;
  return bytes;
}

void ModelSwapper::work() {
  Lock lock(monitor_->mutex);
  while (!is_stopping_) {
    if (!unload_expired(lock) && !advance_demands(lock)) sleep(lock);
  }
}

bool ModelSwapper::unload_expired(Lock& lock) {
  const auto expired =
      std::ranges::find_if(residents_, [](const auto& each) { return each.second->has_expired(); });
  if (expired == residents_.end()) return false;
  unload(*expired->second, "it was idle", lock);
  return true;
}

/// Does the first thing that brings a demand nearer to its end. Returns false if there is none.
bool ModelSwapper::advance_demands(Lock& lock) {
  std::erase_if(demands_, [](const Demand& demand) { return demand.waiters.empty(); });
  std::vector<Tenant*> staying;
  for (const auto& [name, resident] : residents_) {
    resident->was_leaving = std::exchange(resident->is_leaving, false);
    staying.push_back(resident.get());
  }
  const std::int64_t free = store_.budget().bytes - reserved_bytes();
  std::int64_t unpromised = free;  // Once the earlier demands are met.
  for (Demand& demand : demands_) {
    if (const auto found = residents_.find(demand.model.name); found != residents_.end()) {
      if (found->second->is_leaving) continue;
      grant(demand, found->second);
      return true;
    }
    if (!demand.plan) {
      plan(demand, lock);
      return true;
    }
    const std::int64_t bytes = demand.plan->bytes;
    if (bytes <= std::min(free, unpromised)) {
      load(demand, lock);
      return true;
    }
    const std::optional<std::vector<Tenant*>> evicted = choose_to_evict(staying, bytes - unpromised);
    if (!evicted) continue;
    unpromised -= bytes;
    for (Tenant* tenant : *evicted) {
      tenant->is_leaving = true;
      unpromised += tenant->bytes;
      std::erase(staying, tenant);
    }
    if (const auto idle = std::ranges::find(*evicted, 0, &Tenant::leases); idle != evicted->end()) {
      unload(static_cast<Resident&>(**idle), fmt::format("{} needs its memory", demand.model.name), lock);
      return true;
    }
  }
  return false;
}

void ModelSwapper::sleep(Lock& lock) {
  std::optional<SwapClock::time_point> next;
  for (const auto& [name, resident] : residents_) {
    const auto end = resident->expiry();
    if (resident->leases == 0 && end && (!next || *end < *next)) next = end;
  }
  if (!next) return monitor_->changed.wait(lock);
  monitor_->changed.wait_until(lock, *next);
}

void ModelSwapper::plan(Demand& demand, Lock& lock) {
  LoadPlan plan;
  if (!attempt(demand, lock, [&] { plan = store_.plan(demand.model, is_stopping_); })) return;
  const ModelBudget budget = store_.budget();
  if (plan.bytes > budget.bytes - budget.pinned_bytes)
    return refuse(demand, too_large(demand.model, plan.bytes, budget));
  demand.plan = std::move(plan);
}

/// It goes on even if every client leaves, so that one with a short time-out succeeds when it tries again.
void ModelSwapper::load(Demand& demand, Lock& lock) {
  const LoadPlan plan = std::exchange(demand.plan, std::nullopt).value();
  const auto resident = std::make_shared<Resident>();
  if (!attempt(demand, lock, [&] { resident->model = plan.load(); })) return;
  resident->card = demand.model;
  resident->card.kind = resident->model->kind;
  resident->bytes = plan.bytes;
  resident->idle_seconds = plan.idle_seconds;
  resident->last_use = SwapClock::now();
  residents_.emplace(demand.model.name, resident);
  ++counts_.loads;
  grant(demand, resident);
}

void ModelSwapper::unload(const Resident& resident, std::string_view reason, Lock& lock) {
  const std::shared_ptr<Resident> leaving = std::move(residents_.extract(resident.card.name).mapped());
  monitor_->changed.wait(lock, [&] { return leaving->readers == 0; });
  lock.unlock();
  leaving->model.reset();
  ::malloc_trim(0);  // Or the heap would keep the tokenizer's and the plan's small blocks.
  log_info(fmt::format("unloaded {}: {}", leaving->card.name, reason));
  lock.lock();
  ++counts_.unloads;
}

/// Runs `step` without the lock. If it throws, the demand is refused and the result is false.
bool ModelSwapper::attempt(Demand& demand, Lock& lock, FunctionRef<void()> step) {
  lock.unlock();
  try {
    step();
    lock.lock();
    return true;
  } catch (const std::exception& error) {
    if (!is_stopping_) log_warning(fmt::format("cannot load {}: {}", demand.model.name, message_of(error)));
  }
  ::malloc_trim(0);
  lock.lock();
  // The cause may name any of the operator's files.
  refuse(demand,
         {500, fmt::format("the model '{}' failed to load; the server's log says why", demand.model.name),
          "model_load_failed", "model"});
  return false;
}

void ModelSwapper::grant(Demand& demand, const std::shared_ptr<Resident>& resident) {
  for (Waiter* waiter : std::exchange(demand.waiters, {})) {
    waiter->lease = hold(resident, true);
    waiter->wake();
  }
}

void ModelSwapper::refuse(Demand& demand, const Refusal& refusal) {
  ++counts_.failed_loads;
  for (Waiter* waiter : std::exchange(demand.waiters, {})) {
    waiter->refusal = refusal;
    waiter->wake();
  }
}

}  // namespace pestle::server
