#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace pestle {

/// Such as "1.5 GB", in powers of 1,000.
inline std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTPE";
  while (amount >= 999.95) {
    amount /= 1000;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.1f} {}B", amount, prefixes.front());
}

}  // namespace pestle
