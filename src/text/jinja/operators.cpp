#include "text/jinja/operators.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>

#include "base/error.hpp"
#include "text/jinja/format.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace pestle::jinja {
namespace {

[[noreturn]] void refuse_operands(Operator operation, const Value& left, const Value& right) {
  static constexpr std::array symbols = {
      "+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">=", "in", "not in"};
  fail("'{}' cannot be applied to {} and {}", symbols.at(static_cast<std::size_t>(operation)),
       left.defined().type_name(), right.defined().type_name());
}

[[noreturn]] void refuse_overflow() { fail("an integer needs more than 128 bits"); }

Integer checked(Operator operation, Integer left, Integer right) {
  Integer result = 0;
  if (operation == Operator::add && __builtin_add_overflow(left, right, &result)) refuse_overflow();
  if (operation == Operator::subtract && __builtin_sub_overflow(left, right, &result)) refuse_overflow();
  if (operation == Operator::multiply && __builtin_mul_overflow(left, right, &result)) refuse_overflow();
  return result;
}

Integer integer_power(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked(Operator::multiply, result, base);
    if (exponent > 1) base = checked(Operator::multiply, base, base);
  }
  return result;
}

/// Quotients round down, and a remainder has the divisor's sign.
Integer calculate_integers(Operator operation, Integer left, Integer right) {
  if (operation == Operator::power) return integer_power(left, right);
  if (operation != Operator::floor_divide && operation != Operator::modulo)
    return checked(operation, left, right);
  if (right == -1) return operation == Operator::modulo ? 0 : checked(Operator::subtract, 0, left);
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  if (operation == Operator::modulo) return left % right + (rounded_up ? right : 0);
  return left / right - (rounded_up ? 1 : 0);
}

double real_modulo(double left, double right) {
  const double rest = std::fmod(left, right);
  if (rest == 0) return std::copysign(0.0, right);
  return (rest < 0) != (right < 0) ? rest + right : rest;
}

double calculate_reals(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::divide: return left / right;
    case Operator::floor_divide: return std::round((left - real_modulo(left, right)) / right);
    case Operator::modulo: return real_modulo(left, right);
    default: break;
  }
  const double power = std::pow(left, right);
  if (!std::isfinite(power)) fail("{} ** {} is not a finite real number", left, right);
  return power;
}

Value calculate_numbers(Operator operation, const Value& left, const Value& right) {
  const bool divides = operation >= Operator::divide && operation <= Operator::modulo;
  if (divides && !right.truthy()) fail("division by zero");
  const bool fractional =
      operation == Operator::divide || (operation == Operator::power && right.as_real() < 0);
  if (left.is_integer() && right.is_integer() && !fractional) {
    return Value::integer(calculate_integers(operation, left.as_integer(), right.as_integer()));
  }
  return Value::real(calculate_reals(operation, left.as_real(), right.as_real()));
}

bool is_list_or_tuple(const Value& value) {
  return value.is_list(ListKind::list) || value.is_list(ListKind::tuple);
}

bool are_alike_lists(const Value& left, const Value& right) {
  return is_list_or_tuple(left) && right.is_list(left.list_kind());
}

Value add_strings(Value left, const Value& right) {
  const bool markup = left.is_markup() || right.is_markup();
  Text sum = (markup ? to_markup(left) : std::move(left)).take_text();
  sum.append((markup ? to_markup(right) : right).text());
  return Value::string(std::move(sum), markup);
}

Value add_lists(const Value& left, const Value& right) {
  List sum(left.as_list().items());
  for (const Value& item : right.as_list().items()) sum.add(item);
  return Value::list(std::move(sum), left.list_kind());
}

Value repeat(const Value& sequence, std::size_t count) {
  if (sequence.is_string()) {
    Text text;
    text.append_repeated(sequence.text(), count);
    return Value::string(std::move(text), sequence.is_markup());
  }
  const std::span<const Value> items = sequence.as_list().items();
  List repeated;
  for (std::size_t i = 0; i < count * items.size(); ++i) repeated.add(items[i % items.size()]);
  return Value::list(std::move(repeated), sequence.list_kind());
}

std::partial_ordering order(Operator operation, const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (left.is_string() && right.is_string()) {
    spend_copying(std::min(left.bytes().size(), right.bytes().size()));
    return left.bytes() <=> right.bytes();  // UTF-8 sorts as its code points do
  }
  if (!are_alike_lists(left, right)) refuse_operands(operation, left, right);
  const std::span<const Value> lefts = left.as_list().items();
  const std::span<const Value> rights = right.as_list().items();
  spend(std::min(lefts.size(), rights.size()));
  const auto [first, second] = std::ranges::mismatch(lefts, rights, equal);
  if (first == lefts.end() || second == rights.end()) return lefts.size() <=> rights.size();
  return order(operation, *first, *second);
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string() && item.is_string()) {
    return find_first(container.bytes(), item.bytes()) != std::string_view::npos;
  }
  if (container.is_dict() && !item.is_dict() && !item.is_list(ListKind::list)) {
    return container.as_dict().find(item) != nullptr;
  }
  if (container.is_undefined()) return false;
  if (!container.is_list()) refuse_operands(Operator::in, item, container);
  for (const Value& candidate : container.as_list().items()) {
    spend(1);
    if (container.is_list(ListKind::generator)) container.as_list().consume(1);
    if (equal(candidate, item)) return true;
  }
  return false;
}

}  // namespace

Value calculate(Operator operation, Value left, const Value& right) {
  if (left.is_number() && right.is_number()) return calculate_numbers(operation, left, right);
  if (operation == Operator::add) {
    if (left.is_string() && right.is_string()) return add_strings(std::move(left), right);
    if (are_alike_lists(left, right)) return add_lists(left, right);
  } else if (operation == Operator::multiply) {
    const Value& sequence = left.is_integer() ? right : left;
    const Value& count = left.is_integer() ? left : right;
    if (count.is_integer() && (sequence.is_string() || is_list_or_tuple(sequence))) {
      return repeat(sequence, count.as_count());
    }
  } else if (operation == Operator::modulo && left.is_string()) {
    return format_with_percent(left, right);
  }
  refuse_operands(operation, left, right);
}

bool compare(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::equal: return equal(left, right);
    case Operator::not_equal: return !equal(left, right);
    case Operator::less: return std::is_lt(order(operation, left, right));
    case Operator::less_equal: return std::is_lteq(order(operation, left, right));
    case Operator::greater: return std::is_gt(order(operation, left, right));
    case Operator::greater_equal: return std::is_gteq(order(operation, left, right));
    case Operator::in: return contains(right, left);
    case Operator::not_in: return !contains(right, left);
    default: refuse_operands(operation, left, right);
  }
}

Value negate(const Value& number) {
  if (number.is_integer()) return Value::integer(checked(Operator::subtract, 0, number.as_integer()));
  return Value::real(-number.as_real());
}

Integer to_integer(double number) {
  if (std::isnan(number) || std::abs(number) >= 0x1p127) fail("{} cannot be made an integer", number);
  return static_cast<Integer>(number);
}

}  // namespace pestle::jinja
