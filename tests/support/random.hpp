#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace pestle::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : generator_(seed) {}

  /// From `low` to `high`, both included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(generator_);
  }
  bool chance() { return between(0, 1) == 1; }

  std::vector<float> normal(std::int64_t count, float deviation = 1, float mean = 0) {
    std::normal_distribution<float> distribution;  // It would refuse a deviation of 0.
    std::vector<float> values(count);
    for (float& value : values) value = distribution(generator_) * deviation + mean;
    return values;
  }

  std::vector<std::int32_t> tokens(std::int64_t count, std::int64_t vocabulary) {
    std::vector<std::int32_t> ids(count);
    for (std::int32_t& id : ids) id = static_cast<std::int32_t>(between(0, vocabulary - 1));
    return ids;
  }

 private:
  std::mt19937_64 generator_;
};

}  // namespace pestle::test
