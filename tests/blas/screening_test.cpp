#include <algorithm>
#include <cmath>
#include <functional>

#include "blas/packed_weights.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::blas {
namespace {

using test::PackedWeights;

class Projection {
 public:
  Projection(const std::vector<float>& weights, std::int64_t inputs, int bits = 6)
      : outputs_(std::ssize(weights) / inputs),
        dense_({DType::f32, outputs_, inputs}, weights),
        screen_({DType::f32, outputs_, inputs, 1, WeightFormat::rotated(bits)}, weights) {}

  Projection(const std::vector<float>& weights, const std::vector<float>& header)
      : outputs_(std::ssize(weights) / group_size),
        dense_({DType::f32, outputs_, group_size}, weights),
        screen_({DType::f32, outputs_, group_size, 1, WeightFormat::rotated(8)}, weights, header) {}

  const PackedWeights& screen() const { return screen_; }

  /// Checks the promise of `Screening::multiply`, and returns the share of the dense weights that was read.
  double check(const std::vector<float>& x, std::int64_t best, Isa isa = supported_isas().back(),
               int threads = 2) const {
    const std::vector<float> exact = test::multiply(x, dense_);
    test::PlainProduct screened(x, dense_.matrix());
    const std::int64_t read =
        Screening(outputs_).multiply(screened.product, screen_.matrix(), best, isa, test::pool_of(threads));
    for (std::size_t first = 0; first < exact.size(); first += outputs_) {
      std::vector<float> ranked(exact.begin() + first, exact.begin() + first + outputs_);
      std::erase_if(ranked, [](float value) { return std::isnan(value); });
      ranked.resize(outputs_, -INFINITY);
      std::ranges::nth_element(ranked, ranked.begin() + best - 1, std::greater{});
      for (std::size_t i = first; i < first + outputs_; ++i) {
        const float value = screened.out[i];
        const bool kept = value == exact[i] || (std::isnan(value) && std::isnan(exact[i]));
        if (kept || (value == -INFINITY && exact[i] < ranked[best - 1])) continue;
        ADD_FAILURE() << "output " << i << " is " << value << " instead of " << exact[i];
        return 1;
      }
    }
    return static_cast<double>(read) / static_cast<double>(dense_.matrix().layout.panels());
  }

 private:
  std::int64_t outputs_;
  PackedWeights dense_;
  PackedWeights screen_;
};

TEST(Screening, KeepsTheBestOfRandomProductsAndReadsLittle) {
  test::Random random(1);
  for (int trial = 0; trial < 6; ++trial) {
    const std::int64_t inputs = random.between(8, 90);
    const Projection projection(random.normal(random.between(2500, 3000) * inputs, 0.1F, trial % 2), inputs);
    for (const Isa isa : supported_isas()) {
      EXPECT_LT(projection.check(random.normal(inputs), 1, isa, 1 + trial % 3), 0.2);
      EXPECT_LT(projection.check(random.normal(2 * inputs), random.between(1, 20), isa), 1);
    }
    EXPECT_EQ(projection.check(random.normal(inputs), 2000), 1);
  }
}

TEST(Screening, KeepsTiesAndTellsApartWhatDiffersInTheLastBit) {
  constexpr std::int64_t inputs = 70;
  constexpr std::int64_t outputs = 2001;
  for (int seed = 0; seed < 12; ++seed) {
    test::Random random(seed);
    std::vector<float> weights = random.normal(outputs * inputs);
    const std::vector<float> x = random.normal(inputs);
    // Forty rows, each different, whose products with x are the largest and within rounding of each other.
    for (int rival = 0; rival < 40; ++rival) {
      float* row = &weights[(rival == 0 ? outputs - 1 : random.between(0, outputs - 1)) * inputs];
      double along = 0;
      double square = 0;
      for (int i = 0; i < inputs; ++i) {
        along += double{row[i]} * x[i];
        square += double{x[i]} * x[i];
      }
      for (int i = 0; i < inputs; ++i) row[i] += static_cast<float>((1 - along / square) * x[i]);
    }
    const Projection projection(weights, inputs, seed % 2 == 0 ? 6 : 8);
    for (const int best : {1, 2, 9, 39}) EXPECT_LT(projection.check(x, best), 1);
  }
}

/// An input along a row's own rounding error makes the error bound tight, where any other leaves room to
/// spare.
TEST(Screening, KeepsAWinnerThatTheScreenUnderratesAsMuchAsItCan) {
  constexpr std::int64_t inputs = 64;
  constexpr std::int64_t outputs = 1600;
  test::Random random(2);
  std::vector<float> weights = random.normal(outputs * inputs);
  // Rows that differ by little next to their rounding errors, so that those errors decide who seems to win.
  const std::vector<float> common = random.normal(inputs);
  for (std::int64_t i = 0; i < outputs * inputs; ++i) {
    const std::int64_t row = i / inputs;
    if (row % 64 < 2) weights[i] = (row % 2 == 0 ? 3 : -3) * common[i % inputs] + 0.2F * weights[i];
    if (row % 64 >= 2) weights[i] *= 0.01F;
  }
  const Projection projection(weights, inputs, 4);
  for (std::int64_t row = 0; row < outputs; row += 64) {
    std::vector<float> x(inputs);
    unpack_row(projection.screen().matrix(), row, x.data());
    for (int i = 0; i < inputs; ++i) x[i] = weights[row * inputs + i] - x[i];
    for (const int best : {1, 3, 12}) EXPECT_LT(projection.check(x, best), 1);
  }
}

/// The same for the input's rounding: the screen sees only its one large value, and holds the weights
/// exactly.
TEST(Screening, KeepsAWinnerThatTheRoundedInputMisses) {
  constexpr std::int64_t outputs = 1600;
  const auto transformed_to = [](float first, float others) {
    float values[group_size];
    std::ranges::fill(values, others);
    values[0] = first;
    hadamard(values);
    return std::vector(values, values + group_size);
  };
  std::vector<float> weights(outputs * group_size);
  for (std::int64_t row = 0; row < 200; ++row)
    std::ranges::copy(transformed_to(0.1F, 0), &weights[row * group_size]);
  std::ranges::copy(transformed_to(0, 1), &weights[1000 * group_size]);
  std::vector<float> header(2 * group_size);
  std::fill_n(header.begin(), group_size, 1);
  EXPECT_LT(Projection(weights, header).check(transformed_to(1, 0.003F), 1), 1);
}

TEST(Screening, HidesNothingThatIsNotFinite) {
  test::Random random(3);
  for (const float bad : {NAN, INFINITY, -INFINITY, 3e38F}) {
    std::vector<float> weights = random.normal(1000 * 20);
    std::vector<float> x = random.normal(20);
    x[3] = bad;
    Projection(weights, 20).check(x, 1);
    for (int row = 0; row < 1000; row += 50) weights[row * 20 + 7] = bad;
    EXPECT_LT(Projection(weights, 20).check(random.normal(20, 10), 2), 1);
  }
  Projection(std::vector<float>(1000 * 20), 20).check(random.normal(20), 1);
  Projection(random.normal(1000 * 20, 1e-30F), 20).check(random.normal(20, 1e-12F), 1);
}

}  // namespace
}  // namespace pestle::blas
