// Filters that treat their subject as a sequence.
#include <algorithm>

#include "base/error.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/literals.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace pestle::jinja {
namespace {

Value generator(List items) { return Value::list(std::move(items), ListKind::generator); }

Parameter flag(const char* name) { return {name, Value::boolean(false)}; }
Parameter optional(const char* name) { return {name, Value::none()}; }

/// An `attribute` argument, such as `'function.name'` or `0`. None selects the item itself.
class Path {
 public:
  explicit Path(const Value& attribute, Value fallback = Value::none()) : fallback_(std::move(fallback)) {
    if (!attribute.is_string()) {
      if (!attribute.is_none()) keys_.add(attribute);
      return;
    }
    const Text dot(".");
    for (const auto& [begin, end] : split(attribute.bytes(), &dot, unlimited, Side::left)) {
      const std::string_view key = attribute.bytes().substr(begin, end - begin);
      const std::optional<Integer> index =
          std::ranges::all_of(key, is_ascii_digit) ? parse_integer(key, 10) : std::nullopt;
      keys_.add(index ? Value::integer(*index) : Value::string(key));
    }
  }

  Value of(Value item) const {
    spend(1 + keys_.size());
    for (const Value& key : keys_.items()) {
      item = get_item(item, key);
      if (item.is_undefined() && !fallback_.is_none()) item = fallback_;
    }
    return item;
  }

 private:
  List keys_;
  Value fallback_;
};

Value comparable(const Value& value, const Value& case_sensitive) {
  if (!value.is_string() || case_sensitive.truthy()) return value;
  return Value::string(change_case(value.text(), Case::lower));
}

/// A stable sort of `items`, each of which has its key at the same place in `keys`.
List sorted(std::span<const Value> items, const List& keys, bool descending) {
  std::vector<const Value*> order;
  for (const Value& key : keys.items()) order.push_back(&key);
  std::ranges::stable_sort(order, [&](const Value* left, const Value* right) {
    spend(1);
    return compare(descending ? Operator::greater : Operator::less, *left, *right);
  });
  List result;
  for (const Value* key : order) result.add(items[static_cast<std::size_t>(key - keys.items().data())]);
  return result;
}

Value list_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.is_list(ListKind::list) ? subject : Value::list(List(Items(subject).all()));
}

Value items_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.is_undefined() ? generator({}) : view_of(subject.as_dict(), ListKind::generator);
}

Value first_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  if (subject.is_string()) return get_item(subject, Value::integer(0));
  if (subject.is_list(ListKind::generator) && !subject.as_list().empty()) {
    Value first = subject.as_list()[0];
    subject.as_list().consume(1);
    return first;
  }
  const Items items(subject);
  return items.size() == 0 ? Value() : items[0];
}

Value last_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  if (subject.is_string()) return get_item(subject, Value::integer(-1));
  const Items items(subject);
  return items.size() == 0 ? Value() : items[items.size() - 1];
}

Value reverse_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  if (subject.is_string()) return get_slice(subject, Value::none(), Value::none(), Value::integer(-1));
  const Items items(subject);
  List reversed;
  for (std::size_t i = items.size(); i > 0; --i) reversed.add(items[i - 1]);
  return Value::list(std::move(reversed),
                     subject.is_list(ListKind::generator) ? ListKind::list : ListKind::generator);
}

Value join_filter(const Value& subject, const Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind({{"d", Value::string("")}, optional("attribute")});
  const Path path(attribute);
  Text joined;
  bool first = true;
  for (const Value& item : Items(subject)) {
    if (!std::exchange(first, false)) append_str(joined, separator);
    append_str(joined, path.of(item));
  }
  return Value::string(std::move(joined));
}

/// The arguments after the first `skipped`, to hand on to another filter or a test.
Arguments rest_of(const Arguments& arguments, std::size_t skipped) {
  return {List(arguments.positional.items().subspan(skipped)), Dict(arguments.named.entries())};
}

Value map_filter(const Value& subject, const Arguments& arguments) {
  List results;
  if (!subject.truthy()) return generator({});
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.bind({"attribute", optional("default")});
    const Path path(attribute, fallback);
    for (const Value& item : Items(subject)) results.add(path.of(item));
    return generator(std::move(results));
  }
  const Builtin filter = find_filter(arguments.positional[0].bytes());
  if (filter == nullptr) fail("unsupported filter '{}'", arguments.positional[0].bytes());
  // map('map', 'map', ...) recurses once for each argument.
  if (arguments.positional.size() > limits::syntax_nesting) fail("map has too many arguments");
  const Arguments rest = rest_of(arguments, 1);
  for (const Value& item : Items(subject)) results.add(filter(item, rest));
  return generator(std::move(results));
}

template <bool kept_if, bool by_attribute>
Value select_filter(const Value& subject, const Arguments& arguments) {
  if (!subject.truthy()) return generator({});
  if (by_attribute && arguments.positional.empty()) fail("missing argument 'attribute'");
  const Path path(by_attribute ? arguments.positional[0] : Value::none());
  const std::size_t name_at = by_attribute ? 1 : 0;
  Test test = [](const Value& value, const Arguments& /*unused*/) { return value.truthy(); };
  Arguments rest;
  if (name_at < arguments.positional.size()) {
    test = find_test(arguments.positional[name_at].bytes());
    if (test == nullptr) fail("unsupported test '{}'", arguments.positional[name_at].bytes());
    rest = rest_of(arguments, name_at + 1);
  }
  List kept;
  for (const Value& item : Items(subject)) {
    if (test(path.of(item), rest) == kept_if) kept.add(item);
  }
  return generator(std::move(kept));
}

Value sort_filter(const Value& subject, const Arguments& arguments) {
  const auto [descending, case_sensitive, attribute] =
      arguments.bind({flag("reverse"), flag("case_sensitive"), optional("attribute")});
  std::vector<Path> paths;
  if (attribute.is_string()) {
    const Text comma(",");
    for (const auto& [begin, end] : split(attribute.bytes(), &comma, unlimited, Side::left)) {
      paths.emplace_back(Value::string(attribute.text().part(begin, end)));
    }
  } else {
    paths.emplace_back(attribute);
  }
  const Items items(subject);
  List keys;
  for (const Value& item : items) {
    List key;
    for (const Path& path : paths) key.add(comparable(path.of(item), case_sensitive));
    keys.add(Value::list(std::move(key)));
  }
  return Value::list(sorted(items.all(), keys, descending.truthy()));
}

Value dictsort_filter(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, descending] =
      arguments.bind({flag("case_sensitive"), {"by", Value::string("key")}, flag("reverse")});
  if (by.bytes() != "key" && by.bytes() != "value") fail("dictsort sorts by 'key' or by 'value'");
  const Items pairs(view_of(subject.as_dict(), ListKind::dict_items));
  List keys;
  for (const Value& pair : pairs)
    keys.add(comparable(pair.as_list()[by.bytes() == "key" ? 0 : 1], case_sensitive));
  return Value::list(sorted(pairs.all(), keys, descending.truthy()));
}

Value groupby_filter(const Value& subject, const Arguments& arguments) {
  const auto [attribute, fallback, case_sensitive] =
      arguments.bind({"attribute", optional("default"), flag("case_sensitive")});
  const Path path(attribute, fallback);
  const Items items(subject);
  List keys;
  for (const Value& item : items) keys.add(comparable(path.of(item), case_sensitive));
  const List ordered = sorted(items.all(), keys, false);
  keys = sorted(keys.items(), keys, false);
  List groups;
  for (std::size_t begin = 0, end = 0; begin < keys.size(); begin = end) {
    ++end;
    while (end < keys.size() && equal(keys[begin], keys[end])) ++end;
    const Value members = Value::list(List(ordered.items().subspan(begin, end - begin)));
    groups.add(Value::pair(path.of(ordered[begin]), members));
  }
  return Value::list(std::move(groups));
}

Value unique_filter(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind({flag("case_sensitive"), optional("attribute")});
  const Path path(attribute);
  Dict first_by_key;
  for (const Value& item : Items(subject)) {
    Value key = comparable(path.of(item), case_sensitive);
    if (first_by_key.find(key) == nullptr) first_by_key.set(std::move(key), item);
  }
  return generator(List(Items(view_of(first_by_key, ListKind::dict_values)).all()));
}

template <Operator beats>
Value extreme_filter(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind({flag("case_sensitive"), optional("attribute")});
  const Path path(attribute);
  Value best;
  std::optional<Value> best_key;
  for (const Value& item : Items(subject)) {
    Value key = comparable(path.of(item), case_sensitive);
    if (best_key && !compare(beats, key, *best_key)) continue;
    best = item;
    best_key = std::move(key);
  }
  return best;
}

Value sum_filter(const Value& subject, const Arguments& arguments) {
  auto [attribute, total] = arguments.bind({optional("attribute"), {"start", Value::integer(0)}});
  const Path path(attribute);
  for (const Value& item : Items(subject)) total = calculate(Operator::add, total, path.of(item));
  return total;
}

/// `count` items from `begin`, then `fill`, unless it is none, up to `full_size`.
Value row_of(const Items& items, std::size_t begin, std::size_t count, const Value& fill,
             std::size_t full_size) {
  List row(items.all().subspan(begin, count));
  while (!fill.is_none() && row.size() < full_size) row.add(fill);
  return Value::list(std::move(row));
}

Value batch_filter(const Value& subject, const Arguments& arguments) {
  const auto [size, fill] = arguments.bind({"linecount", optional("fill_with")});
  const std::size_t width = size.as_count();
  if (width == 0) fail("a batch needs at least one item");
  const Items items(subject);
  List rows;
  for (std::size_t begin = 0; begin < items.size(); begin += width) {
    rows.add(row_of(items, begin, std::min(width, items.size() - begin), fill, width));
  }
  return generator(std::move(rows));
}

Value slice_filter(const Value& subject, const Arguments& arguments) {
  const auto [slices, fill] = arguments.bind({"slices", optional("fill_with")});
  const std::size_t count = slices.as_count();
  if (count == 0) fail("there must be at least one slice");
  const Items items(subject);
  const std::size_t least = items.size() / count;
  const std::size_t longer = items.size() % count;
  List rows;
  for (std::size_t i = 0; i < count; ++i) {
    rows.add(row_of(items, i * least + std::min(i, longer), least + (i < longer ? 1 : 0), fill, least + 1));
  }
  return generator(std::move(rows));
}

constexpr auto list_filters = std::to_array<Named<Builtin>>({
    {"list", list_filter},
    {"items", items_filter},
    {"first", first_filter},
    {"last", last_filter},
    {"reverse", reverse_filter},
    {"join", join_filter},
    {"map", map_filter},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"sort", sort_filter},
    {"dictsort", dictsort_filter},
    {"groupby", groupby_filter},
    {"unique", unique_filter},
    {"min", extreme_filter<Operator::less>},
    {"max", extreme_filter<Operator::greater>},
    {"sum", sum_filter},
    {"batch", batch_filter},
    {"slice", slice_filter},
});

}  // namespace

Builtin find_list_filter(std::string_view name) { return find_named(list_filters, name); }

}  // namespace pestle::jinja
