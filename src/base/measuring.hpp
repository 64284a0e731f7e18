// What measurements of speed have in common.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace pestle {

/// Values from -1 to 1. A processor runs cooler, and so faster, on constant ones.
inline void fill_with_noise(std::span<float> values) {
  std::uint32_t state = 0;
  for (float& value : values)
    value = static_cast<float>(static_cast<std::int32_t>(state += 2654435761U)) * 0x1p-31F;
}

inline std::optional<double> median(std::vector<double> samples) {
  if (samples.empty()) return std::nullopt;
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace pestle
