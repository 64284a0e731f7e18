#include <cmath>
#include <random>

#include "blas/chosen_panels.hpp"
#include "blas/packed_weights.hpp"
#include "blas/paired_steps.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"
#include "support/random_blocks.hpp"

namespace pestle::blas {
namespace {

auto random_bits(unsigned seed) {
  return [engine = std::mt19937(seed)]() mutable { return static_cast<std::uint32_t>(engine() >> 8); };
}

/// Inputs that rounding leaves as they are: each group's largest is the largest code.
std::vector<float> whole_inputs(const PackedLayout& layout, std::int64_t rows, bool is_extreme) {
  const int limit = 127 - room_for_pairing(value_bits(layout.coding));
  auto next = random_bits(2);
  std::vector<float> x(rows * layout.inputs);
  for (std::int64_t i = 0; i < std::ssize(x); ++i) {
    const bool is_largest = is_extreme || i % layout.inputs % layout.coding.group == 0;
    const int code = is_largest ? limit : static_cast<int>(next() % (2 * limit + 1)) - limit;
    x[i] = static_cast<float>(i / layout.inputs % 2 == 0 ? code : -code) / 32;
  }
  return x;
}

void expect_true_product(const CodedMatrix& weights, const std::vector<float>& x,
                         const std::vector<float>& out) {
  const std::int64_t inputs = weights.columns.size();
  std::vector<float> row(inputs);
  for (std::int64_t output = 0; output < weights.rows; ++output) {
    decode_blocks(weights, output, row.data());
    for (std::int64_t token = 0; token < std::ssize(x) / inputs; ++token) {
      double sum = 0;
      double size = 0;
      for (std::int64_t i = 0; i < inputs; ++i) {
        sum += double{row[i]} * x[token * inputs + i];
        size += std::abs(double{row[i]} * x[token * inputs + i]);
      }
      ASSERT_NEAR(out[token * weights.rows + output], sum, 1e-5 * size) << token << " " << output;
    }
  }
}

TEST(PlainWeights, AreTheSameAfterPackingWhereverTheirColumnsStart) {
  for (const WeightFormat& format : plain_formats::all) {
    test::RandomBlocks blocks(format, 19, 3, random_bits(1));
    for (const Range columns : {Range{0, 768}, Range{256, 545}, Range{96, 640}}) {
      const CodedMatrix part = blocks.with_columns(columns);
      const PackedMatrix packed = blocks.pack(part);
      EXPECT_EQ(packed.layout.coding, columns.begin == 96 ? plain_formats::unshared(format) : format);
      std::vector<float> expected(columns.size());
      std::vector<float> unpacked(columns.size());
      for (std::int64_t row = 0; row < part.rows; ++row) {
        decode_blocks(part, row, expected.data());
        unpack_row(packed, row, unpacked.data());
        ASSERT_TRUE(test::same_bits(unpacked, expected)) << plain_formats::index_of(format) << " " << row;
      }
    }
    EXPECT_FALSE(packable_coding(blocks.with_columns({8, 256})).quantized());
  }
}

TEST(PlainProducts, LoseNothingButTheRoundingOfTheirInputs) {
  for (const WeightFormat& format : plain_formats::all) {
    for (const bool is_extreme : {false, true}) {
      test::RandomBlocks blocks(format, 21, 3, random_bits(3), is_extreme);
      const CodedMatrix part = blocks.with_columns({0, 611});
      const PackedMatrix packed = blocks.pack(part);
      const std::vector<float> x = whole_inputs(packed.layout, 4, is_extreme);
      for (const Isa isa : supported_isas()) {
        SCOPED_TRACE(testing::Message() << plain_formats::index_of(format) << " on " << name_of(isa));
        test::PlainProduct plain(x, packed);
        plain.product.pairs_steps = true;
        multiply(plain.product, isa, test::pool_of(1));
        expect_true_product(part, x, plain.out);
      }
    }
  }
}

TEST(PlainProducts, HaveTheSameBitsHoweverTheyAreDone) {
  constexpr std::int64_t outputs = 75;
  constexpr std::int64_t inputs = 608;
  const std::vector<float> all = test::Random(4).normal(31 * inputs);
  for (const WeightFormat& format : plain_formats::all) {
    test::RandomBlocks blocks(format, outputs, 3, random_bits(5));
    const PackedMatrix packed = blocks.pack(blocks.with_columns({0, inputs}));
    test::PlainProduct expected(all, packed);
    multiply(expected.product, Isa::portable, test::pool_of(1));
    for (const Isa isa : supported_isas()) {
      for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 11, 31}) {
        const std::vector<float> x(all.begin(), all.begin() + rows * inputs);
        for (const bool pairs : {false, true}) {
          if (pairs && isa != Isa::avx512) continue;
          test::PlainProduct plain(x, packed);
          plain.product.pairs_steps = pairs;
          multiply(plain.product, isa, test::pool_of(1 + rows % 3));
          ASSERT_TRUE(test::same_bits(plain.out, std::span(expected.out).first(rows * outputs)))
              << plain_formats::index_of(format) << " on " << name_of(isa) << ", " << rows << " rows";
          const std::vector<float> whole = plain.out;
          std::fill_n(plain.out.end() - outputs + 64, outputs - 64, 0.0F);
          multiply_chosen(plain.product, rows - 1, std::array{4, 1}, isa);
          ASSERT_TRUE(test::same_bits(plain.out, whole));
        }
      }
    }
  }
}

TEST(PlainProducts, KeepANanToItsOwnRow) {
  test::RandomBlocks blocks(plain_formats::q4_k, 16, 1, random_bits(6));
  const PackedMatrix packed = blocks.pack(blocks.with_columns({0, span_size}));
  std::vector<float> x(3 * span_size, 0);
  x[span_size + 77] = std::nanf("");
  for (const Isa isa : supported_isas()) {
    test::PlainProduct plain(x, packed);
    multiply(plain.product, isa, test::pool_of(1));
    for (std::size_t i = 0; i < plain.out.size(); ++i)
      EXPECT_TRUE(i / 16 == 1 ? std::isnan(plain.out[i]) : plain.out[i] == 0) << i;
  }
}

}  // namespace
}  // namespace pestle::blas
