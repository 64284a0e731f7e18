#pragma once

#include <cstdint>

namespace pestle::test {

/// How often any thread has called operator new.
std::int64_t allocation_count();

}  // namespace pestle::test
