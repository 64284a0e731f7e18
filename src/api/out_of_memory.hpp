#pragma once

#include <new>

#include "base/memory_caps.hpp"

namespace pestle {

/// What a front that sees only this layer says in place of "std::bad_alloc". It names the process's cap.
inline const char* out_of_memory_message() { return message_of(std::bad_alloc()); }

}  // namespace pestle
