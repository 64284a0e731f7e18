// Functions, their arguments, and namespaces.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <span>
#include <string_view>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

struct Parameter {
  Parameter(const char* parameter_name) : name(parameter_name) {}  // NOLINT(google-explicit-constructor)
  Parameter(const char* parameter_name, Value value)
      : name(parameter_name), fallback(std::move(value)), required(false) {}

  std::string_view name;
  Value fallback;
  bool required = true;
};

struct Arguments {
  List positional;
  Dict named;

  /// One value for each parameter, by Python's rules: `auto [a, b] = bind({"a", {"b", fallback}})`.
  template <std::size_t count>
  std::array<Value, count> bind(const Parameter (&parameters)[count]) const {  // NOLINT(*-avoid-c-arrays)
    std::array<Value, count> values;
    bind(parameters, values);
    return values;
  }
  void expect_none() const { bind({}, {}); }

 private:
  void bind(std::span<const Parameter> parameters, std::span<Value> values) const;
};

/// `held_nesting` is the deepest `nesting()` of the values that `body` captures.
Value make_function(std::function<Value(const Arguments&)> body, int held_nesting = 0);

/// The only value that a template can change.
class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const Value& name) override;
  void set(const Value& name, Value value);

 private:
  Dict attributes_;
};

/// Owns a rendering's namespaces. Values only point to them, so no cycle of owners can form.
class NamespacePool {
 public:
  Namespace& make() { return namespaces_.emplace_back(); }
  static Value refer_to(Namespace& target) { return Value::object({std::shared_ptr<Object>(), &target}); }

 private:
  std::deque<Namespace> namespaces_;
};

}  // namespace pestle::jinja
