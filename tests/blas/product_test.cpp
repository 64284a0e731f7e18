#include "blas/product.hpp"

#include <array>
#include <cmath>

#include "blas/simd/vec.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::blas {
namespace {

/// Random weights at their stored width and at an odd address, and their packed form.
class Weights {
 public:
  Weights(test::Random& random, const PackedLayout& layout) : layout_(layout), packed_(layout.bytes()) {
    const std::int64_t rows = layout.sections * layout.outputs;
    for (const float value : random.normal(rows * layout.inputs)) {
      std::uint32_t bits = std::bit_cast<std::uint32_t>(value) >> (layout.type == DType::bf16 ? 16 : 0);
      if (layout.type == DType::f16) bits = to_half(value).bits;
      for (std::size_t i = 0; i < size_of(layout.type); ++i)
        stored_.push_back(static_cast<std::byte>(bits >> (8 * i)));
    }
    view_ = {layout.type, stored_.data() + 1, rows, layout.inputs, layout.inputs, 1};
    if (random.chance()) view_ = {layout.type, stored_.data() + 1, rows, layout.inputs, 1, rows};
    MatrixView parts[] = {view_, view_};
    parts[0].rows = random.between(0, rows);
    parts[1].rows -= parts[0].rows;
    parts[1].data = view_.address(parts[0].rows, 0);
    for (std::int64_t panel = 0; panel < layout.panels(); ++panel) {
      pack_panel(layout, parts, panel, packed_.data() + panel * layout.panel_bytes());
    }
  }

  PackedMatrix packed() const { return {layout_, packed_.data()}; }
  const MatrixView& view() const { return view_; }

 private:
  PackedLayout layout_;
  std::vector<std::byte> stored_{1};
  std::vector<std::byte> packed_;
  MatrixView view_;
};

/// The definition: each output is one chain of FMAs in input order.
float expected_output(const Product& product, const MatrixView& weights, std::int64_t row,
                      std::int64_t column) {
  const auto chain = [&](std::int64_t output) {
    float sum = 0;
    for (std::int64_t k = 0; k < weights.columns; ++k)
      sum = std::fma(product.x[row * product.x_stride + k], weights.at(output, k), sum);
    return product.bias == nullptr ? sum : sum + product.bias[output];
  };
  float value = chain(column);
  if (product.activation == Activation::relu && value < 0) value = 0;
  if (product.weights.layout.sections == 2) value *= chain(product.weights.layout.outputs + column);
  return product.residual == nullptr ? value
                                     : value + product.residual[row * product.residual_stride + column];
}

void check_product(test::Random& random, std::int64_t rows, std::int64_t outputs, std::int64_t inputs) {
  const PackedLayout layout{static_cast<DType>(random.between(0, 2)), outputs, inputs,
                            static_cast<int>(random.between(1, 2))};
  SCOPED_TRACE(testing::Message() << rows << " x " << outputs << " x " << inputs << " "
                                  << name_of(layout.type));
  const Weights weights(random, layout);
  const std::vector<float> x = random.normal(rows * (inputs + 1) - 1);
  const std::vector<float> bias = random.normal(layout.sections * outputs);
  const std::vector<float> residual = random.normal(rows * outputs);
  Product product{rows,
                  x.data(),
                  inputs + 1,
                  weights.packed(),
                  random.chance() ? bias.data() : nullptr,
                  random.chance() ? Activation::relu : Activation::none,
                  {},
                  random.chance() ? residual.data() : nullptr,
                  outputs};
  product.out_stride = outputs + 1;  // The gap after each row must stay untouched.
  const std::vector<float> untouched(rows * product.out_stride, 7);
  std::vector<float> expected = untouched;
  for (std::int64_t i = 0; i < rows * outputs; ++i) {
    expected[i / outputs * product.out_stride + i % outputs] =
        expected_output(product, weights.view(), i / outputs, i % outputs);
  }
  static ThreadPool pools[] = {ThreadPool(1), ThreadPool(2), ThreadPool(3)};
  for (const Isa isa : supported_isas()) {
    std::vector<float> out = untouched;
    product.out = out.data();
    multiply(product, isa, pools[random.between(0, 2)]);
    ASSERT_TRUE(test::same_bits(out, expected)) << name_of(isa);
  }
}

TEST(Product, EveryOutputIsOneChainOfFusedMultiplyAdds) {
  test::Random random(1);
  for (int trial = 0; trial < 150; ++trial)
    check_product(random, random.between(1, 15), random.between(1, 200), random.between(1, 40));
}

TEST(Product, BlockingTheRowsAndTheDepthChangesNoBit) {
  test::Random random(2);
  for (int trial = 0; trial < 6; ++trial) {
    check_product(random, random.between(96, 600), random.between(1, 70), random.between(1, 9));
    check_product(random, random.between(7, 14), random.between(1, 20), random.between(1600, 3500));
  }
}

TEST(Packing, ARowCanBeReadBack) {
  test::Random random(3);
  for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
    const Weights weights(random, {type, 35, 7});
    for (std::int64_t row = 0; row < 35; ++row) {
      float values[7];
      unpack_row(weights.packed(), row, values);
      for (int k = 0; k < 7; ++k) ASSERT_EQ(values[k], weights.view().at(row, k));
    }
  }
}

TEST(PortableFma, RoundsOnce) {
  const auto check = [](float a, float b, float c) {
    const float actual = simd::fma(simd::broadcast(a), simd::broadcast(b), simd::broadcast(c))[3];
    return test::same_bits(std::array{actual}, std::array{std::fma(a, b, c)});
  };
  // Each product lies exactly between two floats, and only a tiny addend breaks the tie.
  for (const float addend : {0.0F, 0x1p-80F, -0x1p-80F, 0x1p-149F}) {
    EXPECT_TRUE(check(1 + 0x1p-12F, 1 + 0x1p-12F, addend));
    EXPECT_TRUE(check(-1 - 0x1p-12F, 1 + 0x3p-12F, addend));
  }
  EXPECT_TRUE(check(3e38F, 2, 1));
  EXPECT_TRUE(check(INFINITY, 2, 1));
  EXPECT_TRUE(check(-0.0F, 2, -0.0F));
  test::Random random(4);
  const auto any_float = [&] {
    return std::ldexp(random.normal(1)[0], static_cast<int>(random.between(-80, 20)));
  };
  for (int trial = 0; trial < 50000; ++trial) ASSERT_TRUE(check(any_float(), any_float(), any_float()));
}

}  // namespace
}  // namespace pestle::blas
