#include "api/c/status.hpp"

#include <cxxabi.h>

#include <array>
#include <new>
#include <string_view>

#include "base/memory_caps.hpp"
#include "pestle/common.hpp"

namespace pestle::c {
namespace {

/// Of fixed size, so that it works without memory and during a thread's or the program's exit.
thread_local std::array<char, 4096> last_error{};

pestle_status remember(pestle_status status, std::string_view message) {
  std::size_t size = std::min(message.size(), last_error.size() - 1);
  // A cut must not split a character.
  while (size > 0 && size < message.size() && (message[size] & 0xC0) == 0x80) --size;
  last_error[message.copy(last_error.data(), size)] = '\0';
  return status;
}

pestle_status status_for(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::invalid_argument: return PESTLE_INVALID_ARGUMENT;
    case Error::Kind::context_overflow: return PESTLE_CONTEXT_OVERFLOW;
    case Error::Kind::cancelled: return PESTLE_CANCELLED;
    default: return PESTLE_FAILED;
  }
}

}  // namespace

pestle_status status_of(FunctionRef<void()> body) {
  try {
    body();
    return PESTLE_OK;
  } catch (const StatusError& error) {
    return remember(error.status(), error.what());
  } catch (const Error& error) {
    return remember(status_for(error.kind()), error.what());
  } catch (const std::bad_alloc& error) {
    return remember(PESTLE_OUT_OF_MEMORY, message_of(error));
  } catch (const std::exception& error) {
    return remember(PESTLE_FAILED, message_of(error));
  } catch (const abi::__forced_unwind&) {
    throw;  // A callback has called pthread_exit, and stopping that would abort the program.
  } catch (...) {
    return remember(PESTLE_FAILED, "a callback threw an exception");
  }
}

}  // namespace pestle::c

const char* pestle_last_error() { return pestle::c::last_error.data(); }

const char* pestle_version() { return PESTLE_VERSION; }
