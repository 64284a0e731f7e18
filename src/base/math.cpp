#include "base/math.hpp"

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

// From <cmath> only functions that are exact by definition are used: ldexp, frexp, fabs, copysign.
namespace pestle::math {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

constexpr std::array<double, 18> inverse_factorials = [] {
  std::array<double, 18> table{1};
  for (std::size_t n = 1; n < table.size(); ++n) table[n] = table[n - 1] / static_cast<double>(n);
  return table;
}();

/// The sum of x^j / (first + j * step)! as far as the table goes.
double taylor(double x, int first, int step) {
  const int last = static_cast<int>(inverse_factorials.size()) - 1;
  double sum = 0;
  for (int n = last - (last - first) % step; n >= first; n -= step) sum = sum * x + inverse_factorials[n];
  return sum;
}

double nearest_integer(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

double sine_after_quarter_turns(double x, int turns) {
  if (!(std::fabs(x) < 0x1p50)) return not_a_number;
  const double n = nearest_integer(x * (2 / std::numbers::pi));
  // Pi / 2 in three parts; the first two are short enough for their products with n to be exact.
  const double r = ((x - n * 0x1.921fbp0) - n * 0x1.5110bp-22) - n * 0x1.18469898cc517p-44;
  const std::int64_t quadrant = static_cast<std::int64_t>(n) + turns;
  const double value = (quadrant & 1) != 0 ? taylor(-r * r, 0, 2) : r * taylor(-r * r, 1, 2);
  return (quadrant & 2) != 0 ? -value : value;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (std::fabs(x) > 746) return x > 0 ? infinity : 0;
  const double n = nearest_integer(x * std::numbers::log2e);
  const double r = (x - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;
  return std::ldexp(taylor(r, 0, 1), static_cast<int>(n));
}

double log(double x) {
  if (!(x > 0)) return x == 0 ? -infinity : not_a_number;
  if (x == infinity) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  // log(m) = 2 atanh(s), and |s| < 0.172.
  const double s = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int n = 21; n >= 1; n -= 2) sum = sum * (s * s) + 1.0 / n;
  return exponent * std::numbers::ln2 + 2 * s * sum;
}

double pow(double base, double exponent) { return exp(exponent * log(base)); }

double erf(double x) {
  if (std::fabs(x) > 6) return std::copysign(1.0, x);
  // The series whose terms all have one sign, so nothing cancels.
  double term = x;
  double sum = x;
  for (int n = 3; std::fabs(term) > 1e-17 * std::fabs(sum); n += 2) {
    term *= 2 * x * x / n;
    sum += term;
  }
  return 2 * std::numbers::inv_sqrtpi * exp(-x * x) * sum;
}

double sin(double x) { return sine_after_quarter_turns(x, 0); }

double cos(double x) { return sine_after_quarter_turns(x, 1); }

}  // namespace pestle::math
