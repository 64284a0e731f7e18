#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/dtype.hpp"
#include "base/math.hpp"
#include "base/utf8.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

TEST(Half, HasTheValuesThatIeeeDefines) {
  EXPECT_EQ(to_float(Half{0x3c00}), 1.0F);
  EXPECT_EQ(to_float(Half{0xfbff}), -65504.0F);
  EXPECT_EQ(to_float(Half{0x0001}), 0x1p-24F);
  EXPECT_TRUE(std::isinf(to_float(Half{0x7c00})));
  EXPECT_TRUE(std::isnan(to_float(to_half(std::nanf("")))));
  EXPECT_EQ(to_half(65519.0F).bits, 0x7bff);
  EXPECT_EQ(to_half(65520.0F).bits, 0x7c00);
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float low = to_float(Half{bits});
    const float high = to_float(Half{static_cast<std::uint16_t>(bits + 1)});
    const float middle = (low + high) / 2;
    ASSERT_EQ(to_half(-low).bits, bits | 0x8000);
    ASSERT_EQ(to_half(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(to_half(middle).bits, bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(middle, high)).bits, bits + 1);
  }
}

TEST(Math, AgreesWithTheSystemLibrary) {
  for (int step = -5000; step <= 5000; ++step) {
    const double x = step * 0.1371;
    ASSERT_NEAR(math::exp(x) / std::exp(x), 1, 1e-14) << x;
    ASSERT_NEAR(math::log(std::exp(x)), x, 1e-12) << x;
    ASSERT_NEAR(math::erf(x / 100), std::erf(x / 100), 1e-14) << x;
    ASSERT_NEAR(math::pow(500000, x / 700) / std::pow(500000, x / 700), 1, 1e-13) << x;
    for (const double angle : {x, x * 3e6}) {
      ASSERT_NEAR(math::sin(angle), std::sin(angle), 1e-14) << angle;
      ASSERT_NEAR(math::cos(angle), std::cos(angle), 1e-14) << angle;
    }
  }
}

TEST(Math, HandlesTheEndsOfEachDomain) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(math::exp(-infinity), 0);
  EXPECT_EQ(math::exp(1000), infinity);
  EXPECT_EQ(math::log(0), -infinity);
  EXPECT_EQ(math::log(1), 0);
  EXPECT_TRUE(std::isnan(math::log(-1)));
  EXPECT_TRUE(std::isnan(math::sin(infinity)));
  EXPECT_TRUE(std::isnan(math::erf(std::nan(""))));
}

TEST(Utf8, EveryScalarValueRoundTripsAndNoSurrogateDoes) {
  for (char32_t code = 0; code <= 0x10ffff; code += code < 0x11000 ? 1 : 97) {
    std::string text;
    utf8::append(text, code);
    std::size_t offset = 0;
    ASSERT_EQ(utf8::next(text, offset), code);
    ASSERT_EQ(utf8::find_invalid(text) == 0, code >= 0xd800 && code < 0xe000);
  }
}

TEST(Utf8, FindsTheFirstBadByte) {
  for (const char* bad :
       {"\x80", "\xc0\xaf", "\xe0\x9f\xbf", "\xf4\x90\x80\x80", "\xe2\x82", "\xe2\x82x", "\xff"}) {
    EXPECT_EQ(utf8::find_invalid("ten bytes:"s + bad), 10U);
  }
}

TEST(Utf8, AByteOrderMarkSelectsTheEncoding) {
  EXPECT_EQ(utf8::from_file_bytes("\xef\xbb\xbf\xc3\xa9", "f"), "é");
  EXPECT_EQ(utf8::from_file_bytes("\xff\xfe\xe9\x00\x3d\xd8\x00\xde"s, "f"), "é😀");
  EXPECT_EQ(utf8::from_file_bytes("\xfe\xff\x00\xe9\xd8\x3d\xde\x00"s, "f"), "é😀");
  EXPECT_THAT(test::error_of([] { utf8::from_file_bytes("\xff\xfe\xe9\x00\x00\xde"s, "f"); }),
              HasSubstr("UTF-16 at byte 4"));
}

}  // namespace
}  // namespace pestle
