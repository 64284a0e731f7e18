#pragma once

#include "pestle/common.hpp"

namespace pestle::cli {

/// Shows each warning once and the progress of long tasks on stderr, and cancels on Ctrl-C.
Observer console_observer();

}  // namespace pestle::cli
