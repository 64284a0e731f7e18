#include "base/mapping_guard.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <cstdint>

namespace pestle {
namespace {

constinit SlotList<MappingGuard::Mapping> guarded_mappings;
struct sigaction hosts_bus_action;

bool turn_into_zeros(const void* fault) {
  for (auto* slot = guarded_mappings.first(); slot != nullptr; slot = slot->next) {
    const std::byte* const begin = slot->begin;
    const std::size_t size = slot->size;
    const bool is_reused = begin != slot->begin;
    const auto offset = reinterpret_cast<std::uintptr_t>(fault) - reinterpret_cast<std::uintptr_t>(begin);
    if (begin == nullptr || is_reused || offset >= size) continue;
    slot->has_failed = true;
    return ::mmap(const_cast<std::byte*>(begin), size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                  0) != MAP_FAILED;
  }
  return false;
}

/// Does what the system would have done with the host's own action.
void pass_to_host(int signal, siginfo_t* info, void* context, bool is_fault) {
  const struct sigaction& host = hosts_bus_action;
  if (host.sa_handler == SIG_IGN && !is_fault) return;
  const bool is_fatal = host.sa_handler == SIG_DFL || host.sa_handler == SIG_IGN;
  if (is_fatal || (host.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  if (is_fatal) {
    std::raise(signal);
  } else if ((host.sa_flags & SA_SIGINFO) != 0) {
    host.sa_sigaction(signal, info, context);
  } else {
    host.sa_handler(signal);
  }
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const int earlier_error = errno;
  const bool is_fault = info->si_code > 0;  // And so not sent by kill(2).
  if (!is_fault || !turn_into_zeros(info->si_addr)) pass_to_host(signal, info, context, is_fault);
  errno = earlier_error;
}

bool handle_bus_errors() {
  ::sigaction(SIGBUS, nullptr, &hosts_bus_action);
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_mask = hosts_bus_action.sa_mask;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | (hosts_bus_action.sa_flags & (SA_NODEFER | SA_RESTART));
  return ::sigaction(SIGBUS, &action, nullptr) == 0;
}

}  // namespace

MappingGuard::MappingGuard(std::span<const std::byte> mapping) : slot_(guarded_mappings.take()) {
  [[maybe_unused]] static const bool is_handling = handle_bus_errors();
  slot_.has_failed = false;
  slot_.size = mapping.size();
  slot_.begin = mapping.data();
}

MappingGuard::~MappingGuard() {
  slot_.begin = nullptr;
  slot_.is_taken = false;
}

}  // namespace pestle
