// What can follow `is`.
#include "text/jinja/builtins.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"

namespace pestle::jinja {
namespace {

template <bool (*predicate)(const Value&)>
bool plain(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return predicate(subject);
}

template <Value::Kind kind>
bool has_kind(const Value& value) {
  return value.kind() == kind;
}

template <bool expected>
bool is_boolean(const Value& value) {
  return value.same_as(Value::boolean(expected));
}

bool has_remainder(const Value& value, const Value& divisor, int remainder) {
  return equal(calculate(Operator::modulo, value, divisor), Value::integer(remainder));
}

bool is_defined(const Value& value) { return !value.is_undefined(); }
bool is_number(const Value& value) { return value.is_number(); }
bool is_escaped(const Value& value) { return value.is_markup(); }
bool is_even(const Value& value) { return has_remainder(value, Value::integer(2), 0); }
bool is_odd(const Value& value) { return has_remainder(value, Value::integer(2), 1); }
bool is_lower(const Value& value) { return is_lower_case(to_string(value).bytes()); }
bool is_upper(const Value& value) { return is_upper_case(to_string(value).bytes()); }
bool is_filter(const Value& value) { return value.is_string() && find_filter(value.bytes()) != nullptr; }
bool is_test(const Value& value) { return value.is_string() && find_test(value.bytes()) != nullptr; }

// Jinja's undefined has a length, items and a call, if only to raise errors, so it passes these three.
bool is_callable(const Value& value) {
  return value.is_undefined() || (value.is_object() && value.as_object().callable());
}
bool is_sequence(const Value& value) {
  return value.is_undefined() || value.is_string() || value.is_dict() || value.is_indexable_list();
}
bool is_iterable(const Value& value) { return is_sequence(value) || value.is_list(); }

template <Operator operation>
bool relates(const Value& subject, const Arguments& arguments) {
  return compare(operation, subject, arguments.bind({"other"})[0]);
}

bool is_divisible_by(const Value& subject, const Arguments& arguments) {
  return has_remainder(subject, arguments.bind({"num"})[0], 0);
}

bool is_same_as(const Value& subject, const Arguments& arguments) {
  return subject.same_as(arguments.bind({"other"})[0]);
}

constexpr auto tests = std::to_array<Named<Test>>({
    {"defined", plain<is_defined>},
    {"undefined", plain<has_kind<Value::Kind::undefined>>},
    {"none", plain<has_kind<Value::Kind::none>>},
    {"boolean", plain<has_kind<Value::Kind::boolean>>},
    {"integer", plain<has_kind<Value::Kind::integer>>},
    {"float", plain<has_kind<Value::Kind::real>>},
    {"string", plain<has_kind<Value::Kind::string>>},
    {"mapping", plain<has_kind<Value::Kind::dict>>},
    {"true", plain<is_boolean<true>>},
    {"false", plain<is_boolean<false>>},
    {"number", plain<is_number>},
    {"sequence", plain<is_sequence>},
    {"iterable", plain<is_iterable>},
    {"callable", plain<is_callable>},
    {"escaped", plain<is_escaped>},
    {"even", plain<is_even>},
    {"odd", plain<is_odd>},
    {"lower", plain<is_lower>},
    {"upper", plain<is_upper>},
    {"filter", plain<is_filter>},
    {"test", plain<is_test>},
    {"divisibleby", is_divisible_by},
    {"sameas", is_same_as},
    {"in", relates<Operator::in>},
    {"==", relates<Operator::equal>},
    {"eq", relates<Operator::equal>},
    {"equalto", relates<Operator::equal>},
    {"!=", relates<Operator::not_equal>},
    {"ne", relates<Operator::not_equal>},
    {"<", relates<Operator::less>},
    {"lt", relates<Operator::less>},
    {"lessthan", relates<Operator::less>},
    {"<=", relates<Operator::less_equal>},
    {"le", relates<Operator::less_equal>},
    {">", relates<Operator::greater>},
    {"gt", relates<Operator::greater>},
    {"greaterthan", relates<Operator::greater>},
    {">=", relates<Operator::greater_equal>},
    {"ge", relates<Operator::greater_equal>},
});

}  // namespace

Test find_test(std::string_view name) { return find_named(tests, name); }

}  // namespace pestle::jinja
