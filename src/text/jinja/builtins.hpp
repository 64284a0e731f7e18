// The filters, tests, methods and functions that templates can name.
#pragma once

#include <iterator>
#include <optional>
#include <string_view>

#include "text/jinja/objects.hpp"
#include "text/jinja/value.hpp"

namespace pestle::jinja {

/// A filter or a method.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);
using Test = bool (*)(const Value& subject, const Arguments& arguments);

template <class Function>
struct Named {
  std::string_view name;
  Function function;
};

/// These give null for an unknown name.
template <class Table>
auto find_named(const Table& table, std::string_view name) -> decltype(std::begin(table)->function) {
  for (const auto& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}
Builtin find_filter(std::string_view name);
Builtin find_text_filter(std::string_view name);
Builtin find_list_filter(std::string_view name);
Builtin find_string_method(std::string_view name);
Test find_test(std::string_view name);

/// A method bound to `subject`. One that would change it is undefined, as in Jinja's immutable sandbox.
std::optional<Value> find_method(const Value& subject, const Value& name);
/// Whether this is a method of lists or dicts that the sandbox hides.
bool is_mutating_method(std::string_view name);

/// A function such as `range`; undefined for an unknown name.
Value find_global(const Value& name, NamespacePool& namespaces);

}  // namespace pestle::jinja
