#include "api/c/handles.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <bit>
#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "api/c/arguments.hpp"
#include "api/c/status.hpp"

namespace pestle::c {
namespace {

/// Odd, so its multiples never repeat; and they are so far apart that a stray value is not one of them.
constexpr std::uintptr_t handle_stride = 0x9E3779B97F4A7C15;

struct Registry {
  struct Entry {
    std::shared_ptr<void> object;
    std::string_view type;
  };

  std::mutex mutex;
  std::unordered_map<const void*, Entry> entries;
  std::uintptr_t last_handle = 0;
};

/// Never destroyed, since other threads may still be calling while the program exits.
Registry& registry() {
  static Registry* const only = [] {
    const auto unlock = [] { registry().mutex.unlock(); };
    ::pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return *only;
}

[[noreturn]] void reject_handle(std::string_view type, std::string_view problem) {
  throw StatusError(PESTLE_INVALID_HANDLE, fmt::format("the {} handle {}", type, problem));
}

}  // namespace

void* issue_untyped(std::shared_ptr<void> object, std::string_view type) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  void* const handle = std::bit_cast<void*>(all.last_handle += handle_stride);
  all.entries.emplace(handle, Registry::Entry{std::move(object), type});
  return handle;
}

std::shared_ptr<void> find_untyped(const void* handle, std::string_view type, bool withdraw) {
  if (handle == nullptr) reject_handle(type, "is null");
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.entries.find(handle);
  if (found == all.entries.end()) reject_handle(type, "has been freed, or did not come from Pestle");
  if (found->second.type != type) reject_handle(type, fmt::format("is a {}", found->second.type));
  // Its last owner destroys it, outside the lock.
  std::shared_ptr<void> object = found->second.object;
  if (withdraw) all.entries.erase(found);
  return object;
}

}  // namespace pestle::c

using namespace pestle::c;

pestle_status pestle_cancel_create(pestle_cancel** cancel) {
  return status_of([&] {
    pestle_cancel*& result = output(cancel, "cancel");
    result = issue<pestle_cancel>(std::make_shared<std::atomic<bool>>());
  });
}

pestle_status pestle_cancel_set(pestle_cancel* cancel) {
  return status_of([&] { *find(cancel) = true; });
}

pestle_status pestle_cancel_free(pestle_cancel* cancel) {
  return status_of([&] { withdraw(cancel); });
}
