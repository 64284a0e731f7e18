#include "text/grammar/numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

#include "text/grammar/regex_automaton.hpp"

namespace pestle::text {
namespace {

/// On each side of the point: enough for any 64-bit integer, and for all that a double holds.
constexpr int usual_digits = 20;
/// A multiple with no more digits than this is still one as a double.
constexpr int exact_digits = 15;
constexpr std::uint64_t max_modulus = 1000;

/// The digits of a magnitude. Below one, `whole` is "0".
struct Decimal {
  explicit Decimal(Number value) : whole(decimal_text(std::fabs(value))) {
    const std::size_t point = whole.find('.');
    if (point == std::string::npos) return;
    fraction = whole.substr(point + 1);
    whole.resize(point);
  }

  int whole_digits() const { return static_cast<int>(whole.size()); }
  int fraction_digits() const { return static_cast<int>(fraction.size()); }

  std::string whole;
  std::string fraction;
};

/// A multiple of a step has at most `scale` decimals, and times 10^`scale` it is a multiple of `modulus`.
struct Step {
  Step() = default;
  explicit Step(Number step) {
    const Decimal decimal(step);
    const std::string digits = decimal.whole + decimal.fraction;
    scale = decimal.fraction_digits();
    if (std::from_chars(digits.data(), digits.data() + digits.size(), modulus).ec != std::errc() ||
        modulus > max_modulus) {
      reject_argument("'multipleOf' cannot be enforced for {}: without its point, the limit is {}",
                      decimal_text(step), max_modulus);
    }
  }

  std::uint32_t after(std::uint32_t remainder, char digit) const {
    return (remainder * 10 + digit - '0') % modulus;
  }
  bool divides(std::uint32_t remainder, int decimals) const {
    for (; decimals < scale; ++decimals) remainder = after(remainder, '0');
    return remainder == 0;
  }

  std::uint64_t modulus = 1;
  int scale = 0;
};

/// How much of a number has been read.
struct Reading {
  bool negative = false;
  bool after_point = false;
  bool starts_with_zero = false;
  /// Since the sign or the point.
  int digits = 0;
  /// The sign of the first difference from each bound's digits.
  int against_low = 0;
  int against_high = 0;
  std::uint32_t remainder = 0;

  auto operator<=>(const Reading&) const = default;
};

int compare(int left, int right) { return static_cast<int>(left > right) - static_cast<int>(left < right); }

/// The magnitudes that numbers of one sign may have.
struct Magnitudes {
  Magnitudes(Number least, Number most, int usual_whole_digits)
      : exist(most >= 0 && least <= most && std::isfinite(std::max(least, Number{0}))),
        low(exist ? std::max(least, Number{0}) : 0),
        high(std::isfinite(most) ? most : 0),
        whole_digits(std::max(usual_whole_digits, low.whole_digits() + 1)) {
    if (std::isfinite(most) && high.whole_digits() <= whole_digits) {
      whole_digits = high.whole_digits();
    } else {
      high.whole.assign(whole_digits + 1, '9');
    }
    // A range that lies close to zero needs its leading zeros too.
    if (high.whole == "0" && !high.fraction.empty()) fraction_digits += high.fraction.find_first_not_of('0');
  }

  static int after(int order, const Decimal& bound, const Reading& reading, char digit) {
    const std::string& digits = reading.after_point ? bound.fraction : bound.whole;
    return order != 0 ? order
                      : compare(digit, reading.digits < std::ssize(digits) ? digits[reading.digits] : '0');
  }

  /// The longer whole part is the larger, whatever its digits.
  Reading at_point(Reading reading) const {
    if (reading.digits != low.whole_digits())
      reading.against_low = compare(reading.digits, low.whole_digits());
    if (reading.digits != high.whole_digits())
      reading.against_high = compare(reading.digits, high.whole_digits());
    reading.after_point = true;
    reading.starts_with_zero = false;
    reading.digits = 0;
    return reading;
  }

  bool contain(const Reading& reading) const {
    const bool short_of_low = reading.against_low == 0 && reading.digits < low.fraction_digits();
    return reading.against_low >= 0 && !short_of_low && reading.against_high <= 0;
  }

  bool exist;
  Decimal low;
  Decimal high;
  int whole_digits;
  int fraction_digits = usual_digits;
};

Automaton range_automaton(Number minimum, Number maximum, bool integers_only,
                          const std::optional<Step>& multiple, GrammarBudget& budget) {
  const Step step = multiple.value_or(Step());
  const int whole_digits = multiple ? std::max(exact_digits - step.scale, 1) : usual_digits;
  std::array<Magnitudes, 2> signs{{{minimum, maximum, whole_digits}, {-maximum, -minimum, whole_digits}}};
  signs[1].exist = signs[1].exist && minimum < 0;

  return Automaton::explore(Reading{}, budget, [&](const Reading& reading, const auto& add) {
    const Magnitudes& range = signs[reading.negative ? 1 : 0];
    if (reading == Reading{} && signs[1].exist) add('-', '-', Reading{.negative = true});
    if (!range.exist) return false;
    const int decimals = integers_only ? 0 : multiple ? step.scale : range.fraction_digits;
    const Reading ended = reading.after_point ? reading : range.at_point(reading);
    if (!reading.after_point && reading.digits > 0 && decimals > 0) add('.', '.', ended);
    if (!reading.starts_with_zero && reading.digits < (reading.after_point ? decimals : range.whole_digits)) {
      for (char digit = '0'; digit <= '9'; ++digit) {
        Reading next = reading;
        next.starts_with_zero = !reading.after_point && reading.digits == 0 && digit == '0';
        next.against_low = Magnitudes::after(reading.against_low, range.low, reading, digit);
        next.against_high = Magnitudes::after(reading.against_high, range.high, reading, digit);
        next.remainder = step.after(reading.remainder, digit);
        ++next.digits;
        add(digit, digit, next);
      }
    }
    return reading.digits > 0 && range.contain(ended) && step.divides(ended.remainder, ended.digits);
  });
}

/// Of the plain spellings of numbers, those of the multiples, with any zeros at their end.
Automaton spelled_multiples(const Step& step, GrammarBudget& budget) {
  return Automaton::explore(Reading{}, budget, [&](const Reading& reading, const auto& add) {
    add('-', '-', reading);
    add('.', '.', Reading{.after_point = true, .remainder = reading.remainder});
    const bool is_past_scale = reading.after_point && reading.digits == step.scale;
    if (is_past_scale) add('0', '0', reading);
    for (char digit = '0'; digit <= '9' && !is_past_scale; ++digit) {
      add(digit, digit,
          Reading{.after_point = reading.after_point,
                  .digits = reading.after_point ? reading.digits + 1 : 0,
                  .remainder = step.after(reading.remainder, digit)});
    }
    return step.divides(reading.remainder, reading.digits);
  });
}

/// The least integer or double that is `bound` or more.
Number round_up(Number bound, bool to_integer) {
  constexpr Number largest = std::numeric_limits<double>::max();
  if (std::fabs(bound) > largest) return std::copysign(NumberRules::infinity, bound);
  if (to_integer) return std::ceil(bound);
  const auto nearest = static_cast<double>(bound);
  return nearest >= bound ? nearest : std::nextafter(nearest, std::numeric_limits<double>::infinity());
}

}  // namespace

bool NumberRules::admits(Number value) const {
  const Decimal decimal(value);
  const auto is_multiple = [&](Number of) {
    const Step step(of);
    std::uint32_t remainder = 0;
    for (const char digit : decimal.whole + decimal.fraction) remainder = step.after(remainder, digit);
    return decimal.fraction_digits() <= step.scale && step.divides(remainder, decimal.fraction_digits());
  };
  return value >= minimum && value <= maximum && std::ranges::none_of(no_multiple_of, is_multiple) &&
         std::all_of(multiple_of.begin(), multiple_of.end(), is_multiple);
}

Automaton number_automaton(const NumberRules& rules, bool integers_only, GrammarBudget& budget) {
  if (!integers_only && rules == NumberRules{})
    return regex_automaton(R"(^-?(0|[1-9]\d{0,19})(\.\d{1,20})?([eE][+-]?\d\d?)?$)", budget);
  const Number minimum = round_up(rules.minimum, integers_only);
  const Number maximum = -round_up(-rules.maximum, integers_only);
  std::optional<Automaton> common;
  for (const Number step : rules.multiple_of) {
    Automaton multiples = range_automaton(minimum, maximum, integers_only, Step(step), budget);
    common = common ? common->intersect(multiples, budget) : std::move(multiples);
  }
  if (!common) common = range_automaton(minimum, maximum, integers_only, std::nullopt, budget);
  // With more digits, a double might round it to a multiple.
  if (!rules.no_multiple_of.empty())
    common = common->intersect(regex_automaton(R"(^-?(\d{1,15}|\d{1,9}\.\d{1,6})$)", budget), budget);
  for (const Number step : rules.no_multiple_of)
    common = common->subtract(spelled_multiples(Step(step), budget), budget);
  return std::move(*common);
}

void require_small_step(Number step) { [[maybe_unused]] const Step checked(step); }

std::string decimal_text(Number value) {
  std::array<char, 400> text{};  // The least double has 324 decimals.
  char* const last = text.data() + text.size();
  char* const end =
      value == std::floor(value)
          ? std::to_chars(text.data(), last, value, std::chars_format::fixed, 0).ptr
          : std::to_chars(text.data(), last, static_cast<double>(value), std::chars_format::fixed).ptr;
  return {text.data(), end};
}

}  // namespace pestle::text
