// From exceptions to status codes.
#pragma once

#include <stdexcept>
#include <string>

#include "base/function_ref.hpp"
#include "pestle/pestle.h"

namespace pestle::c {

/// A failure that only the C interface has.
class StatusError : public std::runtime_error {
 public:
  StatusError(pestle_status status, const std::string& message) : runtime_error(message), status_(status) {}
  pestle_status status() const { return status_; }

 private:
  pestle_status status_;
};

/// Runs the body of a C function, and keeps the message of what it throws for `pestle_last_error`.
pestle_status status_of(FunctionRef<void()> body);

}  // namespace pestle::c
