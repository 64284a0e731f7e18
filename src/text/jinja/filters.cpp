// Filters for any value and for numbers.
#include <cmath>

#include "base/error.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/literals.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"

namespace pestle::jinja {
namespace {

Value default_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, if_false] =
      arguments.bind({{"default_value", Value::string("")}, {"boolean", Value::boolean(false)}});
  return subject.is_undefined() || (if_false.truthy() && !subject.truthy()) ? fallback : subject;
}

Value length_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::integer(subject.length());
}

Value attr_filter(const Value& subject, const Arguments& arguments) {
  const auto [name] = arguments.bind({"name"});
  if (subject.defined().is_object()) return get_attribute(subject, name);
  return find_method(subject, name).value_or(Value::undefined(name));
}

/// transformers' own, which unlike Jinja's neither sorts keys nor escapes HTML.
Value tojson_filter(const Value& subject, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind({{"ensure_ascii", Value::boolean(false)},
                      {"indent", Value::none()},
                      {"separators", Value::none()},
                      {"sort_keys", Value::boolean(false)}});
  JsonStyle style{
      .ensure_ascii = ensure_ascii.truthy(),
      .sort_keys = sort_keys.truthy(),
      .indent = indent.is_integer() ? calculate(Operator::multiply, Value::string(" "), indent) : indent,
      .item_separator = Value::string(indent.is_none() ? ", " : ","),
      .key_separator = Value::string(": "),
  };
  if (!separators.is_none()) {
    const Items both(separators);
    if (both.size() != 2) fail("expected two separators, found {}", both.size());
    style.item_separator = both[0];
    style.key_separator = both[1];
  }
  return Value::string(to_json(subject, style));
}

std::optional<double> to_float(const Value& value) {
  if (value.defined().is_string()) return parse_float(value.bytes());
  return value.is_number() ? std::optional(value.as_real()) : std::nullopt;
}

Value float_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", Value::real(0)}});
  const std::optional<double> number = to_float(subject);
  return number ? Value::real(*number) : fallback;
}

Value int_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, base] =
      arguments.bind({{"default", Value::integer(0)}, {"base", Value::integer(10)}});
  if (subject.is_integer()) return Value::integer(subject.as_integer());
  if (subject.is_string()) {
    const std::optional<Integer> whole = parse_integer(subject.bytes(), static_cast<int>(base.as_count(1)));
    if (whole) return Value::integer(*whole);
  }
  const std::optional<double> number = to_float(subject);
  return number && std::isfinite(*number) ? Value::integer(to_integer(*number)) : fallback;
}

Value abs_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return negate(std::signbit(subject.as_real()) ? subject : negate(subject));
}

/// Python's `round`: to the nearest multiple of a power of ten, ties to even.
Value round_to_even(const Value& number, const Value& digits) {
  constexpr std::size_t all_digits = 400;
  if (digits.as_integer() >= 0) {
    if (number.is_integer()) return Value::integer(number.as_integer());
    const std::string rounded =
        fmt::format("{:.{}f}", number.as_real(), std::min(digits.as_count(), all_digits));
    return Value::real(parse_float(rounded).value_or(0));
  }
  const Value unit = calculate(Operator::power, Value::integer(10), negate(digits));
  const double units = std::nearbyint(number.as_real() / unit.as_real());
  return calculate(Operator::multiply,
                   number.is_integer() ? Value::integer(to_integer(units)) : Value::real(units), unit);
}

Value round_filter(const Value& subject, const Arguments& arguments) {
  const auto [digits, method] =
      arguments.bind({{"precision", Value::integer(0)}, {"method", Value::string("common")}});
  if (method.bytes() == "common") return round_to_even(subject, digits);
  if (method.bytes() != "ceil" && method.bytes() != "floor") fail("the method must be common, ceil or floor");
  const Value scale = calculate(Operator::power, Value::integer(10), digits);
  const double scaled = subject.as_real() * scale.as_real();
  const Integer whole = to_integer(method.bytes() == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return calculate(Operator::divide, Value::integer(whole), scale);
}

constexpr auto filters = std::to_array<Named<Builtin>>({
    {"default", default_filter},
    {"d", default_filter},
    {"length", length_filter},
    {"count", length_filter},
    {"attr", attr_filter},
    {"tojson", tojson_filter},
    {"float", float_filter},
    {"int", int_filter},
    {"abs", abs_filter},
    {"round", round_filter},
});

}  // namespace

Builtin find_filter(std::string_view name) {
  if (const Builtin filter = find_named(filters, name)) return filter;
  if (const Builtin filter = find_text_filter(name)) return filter;
  return find_list_filter(name);
}

}  // namespace pestle::jinja
