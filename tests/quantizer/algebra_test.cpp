#include "blas/coded_weights.hpp"
#include "formats/coded_tensors.hpp"
#include "quantizer/rounding.hpp"
#include "quantizer/widths.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::quantizer {
namespace {

class QuantizerTest : public testing::Test {
 protected:
  OwnedRows normal(std::int64_t rows, std::int64_t columns) {
    OwnedRows matrix(rows, columns);
    matrix.values = random_.normal(rows * columns);
    return matrix;
  }

  OwnedRows product(const ConstRows& a, const ConstRows& b) {
    OwnedRows result(a.rows, b.columns);
    algebra_.multiply({a, b, result.view()});
    return result;
  }

  test::Random random_{1};
  cpu::CpuDevice device_{{.isa = supported_isas().back(), .threads = 2}};
  Algebra algebra_{device_};
};

TEST_F(QuantizerTest, LeastSquaresFindTheMapThatMadeTheData) {
  constexpr std::int64_t inputs = 401;
  const OwnedRows map = normal(inputs, 7);
  OwnedRows cases = normal(900, inputs + 7);
  algebra_.multiply({block_of(cases.read(), {0, 900}, {0, inputs}), map.read(),
                     block_of(cases.view(), {0, 900}, {inputs, inputs + 7})});
  OwnedRows sums(inputs, inputs + 7);
  algebra_.add_gram(sums.view(), cases.read());
  algebra_.factor(sums.view(), 0);
  algebra_.solve(sums.view());
  for (std::int64_t i = 0; i < inputs; ++i) {
    for (int j = 0; j < 7; ++j) ASSERT_NEAR(sums[i][inputs + j], map[i][j], 1e-3);
  }
}

TEST_F(QuantizerTest, FeedbackMovesErrorsToWhereTheInputsAreQuiet) {
  constexpr std::int64_t inputs = 200;
  const OwnedRows directions = normal(20, inputs);
  const OwnedRows seen = product(normal(4000, 20).read(), directions.read());
  const OwnedRows unseen = product(normal(100, 20).read(), directions.read());
  const OwnedRows weights = normal(70, inputs);
  const ir::Constant matrix{
      .view = {DType::f32, std::as_bytes(std::span(weights.values)).data(), 70, inputs, inputs}, .name = "w"};
  const auto squared_error = [&](int bits, bool feeds_back) {
    InputMoments moments(inputs, feeds_back);
    moments.add(seen.read(), algebra_);
    const Widths widths{{"w", bits}};
    Rounding rounding(widths, algebra_);
    rounding.add({&matrix, 1}, moments);
    TensorMap tensors = rounding.tensors();
    join_coded_parts(tensors);
    OwnedRows errors(70, inputs);
    for (int row = 0; row < 70; ++row) blas::decode_row(*tensors.at("w").coded, row, errors[row]);
    for (std::size_t i = 0; i < errors.values.size(); ++i) errors.values[i] -= weights.values[i];
    double sum = 0;
    for (const float error : product(unseen.read(), errors.read().transposed()).values) sum += error * error;
    return sum;
  };
  for (const int bits : {3, 4, 5, 6})
    EXPECT_LT(squared_error(bits, true), squared_error(bits, false) / 3) << bits;
}

TEST(Widths, GoWhereTheyGainMostForTheirBytes) {
  const std::vector<Unit> units{{{"gate", "up"}, 2000, 0.002},
                                {{"down"}, 1000, 1},
                                {{"q"}, 1000, 0.0001},
                                {{"k"}, 100, 0.004},
                                {{"o"}, 7000, 0.0001}};
  Widths widths;
  share_out_bits(units, 4, widths);
  EXPECT_EQ(widths.at("down"), 8);
  EXPECT_EQ(widths.at("gate"), widths.at("up"));
  EXPECT_GT(widths.at("k"), widths.at("gate"));
  EXPECT_EQ(widths.at("o"), 3);
  std::int64_t bits = 0;
  for (const Unit& unit : units) bits += unit.weights * widths.at(unit.names[0]);
  EXPECT_LT(bits, 4.1 * 11100);
}

}  // namespace
}  // namespace pestle::quantizer
