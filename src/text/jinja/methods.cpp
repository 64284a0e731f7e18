// The methods of lists and dicts, and the binding of a method to its subject.
#include <algorithm>

#include "base/error.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"

namespace pestle::jinja {
namespace {

Value get_method(const Value& subject, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({"key", {"default", Value::none()}});
  const Value* found = subject.as_dict().find(key);
  return found != nullptr ? *found : fallback;
}

template <ListKind kind>
Value view_method(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return view_of(subject.as_dict(), kind);
}

/// Nothing can change either one, so a copy may be the original.
Value copy_method(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject;
}

Value count_method(const Value& subject, const Arguments& arguments) {
  const Value wanted = arguments.bind({"value"})[0];
  spend(subject.length());
  return Value::integer(std::ranges::count_if(subject.as_list().items(),
                                              [&](const Value& item) { return equal(item, wanted); }));
}

Value index_method(const Value& subject, const Arguments& arguments) {
  const auto [wanted, start] = arguments.bind({"value", {"start", Value::integer(0)}});
  for (std::size_t i = get_slice(subject, Value::none(), start, Value::none()).length(); i < subject.length();
       ++i) {
    spend(1);
    if (equal(subject.as_list()[i], wanted)) return Value::integer(i);
  }
  fail("the value is not in the list");
}

constexpr auto dict_methods = std::to_array<Named<Builtin>>({
    {"get", get_method},
    {"items", view_method<ListKind::dict_items>},
    {"keys", view_method<ListKind::dict_keys>},
    {"values", view_method<ListKind::dict_values>},
    {"copy", copy_method},
});

constexpr auto list_methods = std::to_array<Named<Builtin>>({
    {"count", count_method},
    {"index", index_method},
    {"copy", copy_method},
});

constexpr auto dict_mutators =
    std::to_array<std::string_view>({"clear", "pop", "popitem", "setdefault", "update"});
constexpr auto list_mutators =
    std::to_array<std::string_view>({"append", "extend", "insert", "remove", "reverse", "sort"});

}  // namespace

std::optional<Value> find_method(const Value& subject, const Value& name) {
  Builtin method = nullptr;
  if (subject.is_dict()) {
    // A hidden method still stands in front of a key of the same name.
    if (std::ranges::count(dict_mutators, name.bytes()) > 0) return Value::undefined(name);
    method = find_named(dict_methods, name.bytes());
  } else if (subject.is_string()) {
    method = find_string_method(name.bytes());
  } else if (subject.is_indexable_list()) {
    // The pairs that `groupby` makes have names for their halves.
    const bool pair = subject.is_list(ListKind::tuple) && subject.length() == 2;
    if (pair && name.bytes() == "grouper") return subject.as_list()[0];
    if (pair && name.bytes() == "list") return subject.as_list()[1];
    method = find_named(list_methods, name.bytes());
  }
  if (method == nullptr) return std::nullopt;
  return make_function([method, subject](const Arguments& arguments) { return method(subject, arguments); },
                       subject.nesting());
}

bool is_mutating_method(std::string_view name) {
  return std::ranges::count(dict_mutators, name) + std::ranges::count(list_mutators, name) > 0;
}

}  // namespace pestle::jinja
