#include <cmath>

#include "blas/packed_weights.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::blas {
namespace {

using test::PackedWeights;

constexpr int widths[] = {3, 4, 5, 6, 8};

/// What normal weights and inputs may lose, relative to the outputs' size.
double tolerance(int bits) {
  constexpr double by_width[] = {0.2, 0.1, 0.053, 0.028, 0, 0.012};
  return by_width[bits - 3];
}

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

double error_of(const std::vector<float>& x, const std::vector<float>& weights, std::int64_t inputs, int bits,
                const std::vector<double>& power = {}) {
  PackedLayout layout{DType::f32, std::ssize(weights) / inputs, inputs};
  const std::vector<float> exact = test::multiply(x, PackedWeights(layout, weights));
  layout.coding = WeightFormat::rotated(bits);
  return relative_error(test::multiply(x, PackedWeights(layout, weights, power)), exact);
}

/// The definition, with each group's codes multiplied in arithmetic that cannot overflow.
float expected_output(const PackedMatrix& weights, const InputGroup* groups, std::int64_t output) {
  const std::byte* panel = weights.panel(output / panel_width);
  const int lane = static_cast<int>(output % panel_width);
  const int bits = weights.layout.coding.bits;
  float sum = is_centred(panel, lane) ? groups[0].mean_product : 0;
  for (std::int64_t g = 0; g < weights.layout.groups(); ++g) {
    const float scale =
        to_float(load_unaligned<BFloat16>(panel + scales_offset(bits, g) + 4 * lane + g % 2 * 2));
    float values[group_size];
    decode_group(panel, bits, g, lane, values);
    double product = 0;
    for (int i = 0; i < group_size && scale != 0; ++i)
      product += double{values[i]} / scale * groups[g].code(i);
    sum = std::fma(static_cast<float>(product), scale * groups[g].scale, sum);
  }
  return sum;
}

void check_bits(const std::vector<float>& x, const PackedWeights& weights, std::int64_t threads) {
  const PackedLayout layout = weights.matrix().layout;
  test::PlainProduct portable(x, weights.matrix());
  multiply(portable.product, Isa::portable, test::pool_of(1));
  std::vector<float> expected(portable.out.size());
  for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
    expected[i] = expected_output(weights.matrix(), &portable.groups[i / layout.outputs * layout.groups()],
                                  i % layout.outputs);
  }
  for (const Isa isa : supported_isas())
    ASSERT_TRUE(test::same_bits(test::multiply(x, weights, isa, threads), expected)) << name_of(isa);
  test::PlainProduct other(x, weights.matrix());
  other.product.pairs_steps = !should_pair_steps();
  multiply(other.product, supported_isas().back(), test::pool_of(threads));
  ASSERT_TRUE(test::same_bits(other.out, expected));
}

TEST(QuantizedProduct, IsItsDefinitionForAnyShapeThreadsAndInstructionSet) {
  test::Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const PackedLayout layout{DType::f32, random.between(1, 140), random.between(1, 200), 1,
                              WeightFormat::rotated(widths[trial % 5])};
    SCOPED_TRACE(testing::Message() << layout.outputs << " x " << layout.inputs << " at "
                                    << layout.coding.bits);
    check_bits(random.normal((1 + trial / 5 * 7 % 41) * layout.inputs),
               PackedWeights(layout, random.normal(layout.outputs * layout.inputs)), random.between(1, 3));
  }
}

TEST(QuantizedProduct, BlockingTheRowsAndTheDepthChangesNoBit) {
  test::Random random(2);
  for (const int bits : widths) {
    const PackedWeights deep({DType::f32, 5, 6100, 1, WeightFormat::rotated(bits)}, random.normal(5 * 6100));
    for (const int rows : {7, 17, 24, 25}) check_bits(random.normal(rows * 6100), deep, 2);
    // Enough rows for the codes to be widened, in two passes of which the second ends in half a pair of
    // groups.
    const PackedWeights widened({DType::f32, 40, 1060, 1, WeightFormat::rotated(bits)},
                                random.normal(40 * 1060));
    check_bits(random.normal(53 * 1060), widened, 1);
    const PackedWeights narrow({DType::f32, 20, 9, 1, WeightFormat::rotated(bits)}, random.normal(20 * 9));
    const std::vector<float> x = random.normal((slab_rows + 50) * 9);
    const std::vector<float> last(x.end() - 9, x.end());
    const std::vector<float> all = test::multiply(x, narrow);
    EXPECT_TRUE(test::same_bits(std::span(all).last(20), test::multiply(last, narrow)));
  }
}

/// Transformed weights and inputs that are large and alike in the very places that 16-bit sums add up, and
/// that paired steps add in a byte.
TEST(QuantizedProduct, NarrowSumsHoldTheWorstCases) {
  std::vector<float> patterns;
  for (const int every : {1, 2, 4, 8, 16, 32, 64}) {
    for (const int limit : {16, 32, 64}) {
      float values[group_size];
      for (int i = 0; i < group_size; ++i) values[i] = i % every == 0 && i < limit ? 1 : 0;
      hadamard(values);
      for (const float sign : {1.0F, -1.0F}) {
        for (const float value : values) patterns.push_back(sign * value);
      }
    }
  }
  // With no mean and multipliers of 1, the transform turns each row back into its pattern.
  std::vector<float> header(2 * group_size);
  std::fill_n(header.begin(), group_size, 1);
  for (const int bits : widths) {
    const PackedLayout layout{DType::f32, std::ssize(patterns) / group_size, group_size, 1,
                              WeightFormat::rotated(bits)};
    check_bits(patterns, PackedWeights(layout, patterns, header), 1);
  }
}

TEST(QuantizedProduct, LosesOnlyWhatItsWidthMust) {
  test::Random random(4);
  for (const int bits : widths) {
    for (const std::int64_t inputs : {37, 64, 200}) {
      const double error = error_of(random.normal(20 * inputs), random.normal(90 * inputs), inputs, bits);
      EXPECT_LT(error, tolerance(bits)) << bits << " bits, " << inputs << " inputs";
      EXPECT_GT(error, tolerance(bits) / 4);
    }
  }
}

TEST(QuantizedProduct, HoldsAtAnyScale) {
  test::Random random(5);
  for (const float scale : {1e-20F, 1e-7F, 1e7F, 1e15F})
    EXPECT_LT(error_of(random.normal(640), random.normal(64 * 50, scale), 64, 8), tolerance(8)) << scale;
  for (const float scale : {1e-10F, 1e10F})
    EXPECT_LT(error_of(random.normal(640, scale), random.normal(64 * 50), 64, 8), tolerance(8)) << scale;
}

TEST(QuantizedProduct, AnOutlierSpoilsNoOtherRow) {
  test::Random random(6);
  const std::vector<float> x = random.normal(20 * 128);
  std::vector<float> weights = random.normal(50 * 128);
  weights[5] = 1e6F;
  const std::vector<float> exact = test::multiply(x, PackedWeights({DType::f32, 50, 128}, weights));
  for (const int bits : widths) {
    std::vector<float> rounded =
        test::multiply(x, PackedWeights({DType::f32, 50, 128, 1, WeightFormat::rotated(bits)}, weights));
    std::vector<float> others = exact;
    EXPECT_LT(relative_error(rounded, exact), tolerance(bits));
    for (int row = 0; row < 20; ++row) rounded[row * 50] = others[row * 50] = 0;
    EXPECT_LT(relative_error(rounded, others), 1.1 * tolerance(bits));
  }
}

TEST(QuantizedProduct, ALoudInputThatIsForeseenCostsLittle) {
  test::Random random(7);
  std::vector<float> x = random.normal(20 * 64);
  std::vector<float> weights = random.normal(200 * 64);
  for (std::size_t i = 3; i < x.size(); i += 64) x[i] *= 100;
  for (std::size_t i = 3; i < weights.size(); i += 64) weights[i] /= 100;
  std::vector<double> power(64, 1);
  power[3] = 1e4;
  EXPECT_LT(error_of(x, weights, 64, 4, power), tolerance(4));
  EXPECT_GT(error_of(x, weights, 64, 4), tolerance(4));
}

TEST(QuantizedProduct, ZerosStayZerosAndNaNStaysNaN) {
  test::Random random(8);
  for (const int bits : widths) {
    const PackedLayout layout{DType::f32, 20, 130, 1, WeightFormat::rotated(bits)};
    const PackedWeights weights(layout, random.normal(20 * 130));
    const std::vector<float> zeros(20);
    for (const Isa isa : supported_isas()) {
      EXPECT_EQ(test::multiply(std::vector<float>(130), weights, isa), zeros);
      EXPECT_EQ(test::multiply(random.normal(130), PackedWeights(layout, std::vector<float>(20 * 130)), isa),
                zeros);
      for (const float bad : {NAN, INFINITY, 1e30F}) {
        std::vector<float> x = random.normal(130);
        x[129] = bad;
        for (const float value : test::multiply(x, weights, isa)) EXPECT_TRUE(std::isnan(value));
      }
    }
  }
}

TEST(QuantizedPacking, AQuietRowKeepsItsPrecisionBesideALargeMean) {
  test::Random random(10);
  std::vector<float> values = random.normal(20 * 100, 1, 3);
  std::fill_n(values.begin(), 100, 0);
  for (int i = 100; i < 200; ++i) values[i] *= 1e-20F;
  for (const int bits : widths) {
    const PackedWeights weights({DType::f32, 20, 100, 1, WeightFormat::rotated(bits)}, values);
    std::vector<float> row(100);
    unpack_row(weights.matrix(), 0, row.data());
    EXPECT_EQ(row, std::vector<float>(100));
    unpack_row(weights.matrix(), 1, row.data());
    EXPECT_LT(relative_error(row, std::span(values).subspan(100, 100)), tolerance(bits));
    EXPECT_EQ(test::multiply(random.normal(100), weights)[0], 0);
  }
}

TEST(QuantizedPacking, ARowCanBeReadBack) {
  test::Random random(9);
  const std::vector<float> values = random.normal(35 * 100, 1, 3);
  for (const int bits : widths) {
    const PackedWeights weights({DType::f32, 35, 100, 1, WeightFormat::rotated(bits)}, values);
    std::vector<float> rows(values.size());
    for (std::int64_t row = 0; row < 35; ++row) unpack_row(weights.matrix(), row, &rows[row * 100]);
    // The mean is most of these weights, and is kept exactly.
    EXPECT_LT(relative_error(rows, values), tolerance(bits) / 3);
  }
}

}  // namespace
}  // namespace pestle::blas
