#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "pestle/common.hpp"

namespace pestle {

/// Reports a bad file or failed work.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Reports an option that is wrong whatever the model.
template <class... Args>
[[noreturn]] void reject_argument(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...), Error::Kind::invalid_argument);
}

/// What the system says about the current `errno`.
std::string errno_text();

}  // namespace pestle
