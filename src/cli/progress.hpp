#pragma once

#include <string>

#include "pestle/common.hpp"

namespace pestle::cli {

/// Shows each warning once and the progress of long tasks on stderr, and cancels on Ctrl-C.
Observer console_observer();

/// Such as "[=====     ]".
std::string progress_bar(double fraction);

}  // namespace pestle::cli
