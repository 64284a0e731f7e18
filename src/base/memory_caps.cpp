#include "base/memory_caps.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <new>
#include <string_view>
#include <system_error>

#include "base/byte_count.hpp"

namespace pestle {
namespace {

using CapText = std::array<char, 192>;

std::optional<std::uint64_t> cap_on(int resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

/// Allocates nothing: a byte count is short enough to stay inside its string.
const char* with_caps(std::string_view problem, CapText& text) {
  char* end = text.data() + problem.copy(text.data(), problem.size());
  for (const auto& [resource, flag] : {std::pair{RLIMIT_AS, 'v'}, std::pair{RLIMIT_DATA, 'd'}}) {
    if (const std::optional<std::uint64_t> cap = cap_on(resource))
      end = fmt::format_to(end, "; ulimit -{} caps this process at {}", flag, format_bytes(*cap));
  }
  *end = '\0';
  return text.data();
}

}  // namespace

std::optional<std::uint64_t> address_space_cap() { return cap_on(RLIMIT_AS); }

std::uint64_t address_space_in_use() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

std::string memory_cap_note() {
  CapText text;
  return with_caps("", text);
}

const char* message_of(const std::exception& error) {
  thread_local CapText text;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return with_caps("out of memory", text);
  // What the standard library throws when there is no room for a thread's stack.
  const auto* refusal = dynamic_cast<const std::system_error*>(&error);
  if (refusal != nullptr && refusal->code() == std::errc::resource_unavailable_try_again)
    return with_caps("cannot start a thread: out of memory, or of processes", text);
  return error.what();
}

}  // namespace pestle
