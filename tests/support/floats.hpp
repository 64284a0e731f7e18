#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

namespace pestle::test {

template <class Agree>
testing::AssertionResult all_agree(std::span<const float> actual, std::span<const float> expected,
                                   const Agree& agree) {
  if (actual.size() != expected.size() || actual.empty()) {
    return testing::AssertionFailure() << actual.size() << " values instead of " << expected.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (agree(actual[i], expected[i])) continue;
    return testing::AssertionFailure()
           << "value " << i << " is " << actual[i] << " instead of " << expected[i];
  }
  return testing::AssertionSuccess();
}

/// NaN never passes, so that two broken results cannot agree.
inline testing::AssertionResult same_bits(std::span<const float> actual, std::span<const float> expected) {
  return all_agree(actual, expected, [](float a, float b) {
    return !std::isnan(a) && std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
  });
}

/// The tolerance is absolute near zero, and relative for large values.
inline testing::AssertionResult all_close(std::span<const float> actual, std::span<const float> expected,
                                          float tolerance) {
  return all_agree(actual, expected,
                   [=](float a, float b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); });
}

}  // namespace pestle::test
