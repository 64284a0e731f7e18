#pragma once

#include <cstdint>
#include <random>

namespace pestle {

/// One that no other request has, so that none can reuse this one's pages or tell by its speed what they
/// hold.
inline std::uint64_t private_salt() {
  std::random_device random;
  return std::uniform_int_distribution<std::uint64_t>()(random);
}

}  // namespace pestle
