// Python's operators.
#pragma once

#include <cstdint>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// For the operators from `add` to `power`.
Value calculate(Operator operation, Value left, const Value& right);
/// For the others.
bool compare(Operator operation, const Value& left, const Value& right);

Value negate(const Value& number);
/// Drops a float's fraction.
Integer to_integer(double number);

}  // namespace pestle::jinja
