// The functions that every template can call: Jinja's, and the two that transformers adds.
#include <clocale>
#include <ctime>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/template.hpp"

namespace pestle::jinja {
namespace {

Value range(const Arguments& arguments) {
  auto [next, stop, step] = arguments.bind({"start", {"stop", Value::none()}, {"step", Value::integer(1)}});
  if (arguments.positional.size() == 1) stop = std::exchange(next, Value::integer(0));
  if (step.as_integer() == 0) fail("a range's step cannot be zero");
  List numbers;
  while (step.as_integer() > 0 ? next.as_integer() < stop.as_integer()
                               : next.as_integer() > stop.as_integer()) {
    if (numbers.size() == limits::range_items) fail("a range has more than {} items", limits::range_items);
    numbers.add(Value::integer(next.as_integer()));
    next = calculate(Operator::add, next, step);
  }
  return Value::list(std::move(numbers), ListKind::range);
}

Value make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("expected at most one positional argument");
  Dict entries;
  for (const Value& source : arguments.positional.items()) {
    for (const Value& pair :
         Items(source.is_dict() ? view_of(source.as_dict(), ListKind::dict_items) : source.defined())) {
      const Items parts(pair);
      if (parts.size() != 2) fail("expected pairs of a key and a value");
      entries.set(parts[0], parts[1]);
    }
  }
  for (const auto& [key, value] : arguments.named.entries()) entries.set(key, value);
  return Value::dict(std::move(entries));
}

Value dict_from_keys(const Arguments& arguments) {
  const auto [keys, value] = arguments.bind({"iterable", {"value", Value::none()}});
  Dict entries;
  for (const Value& key : Items(keys)) entries.set(key, value);
  return Value::dict(std::move(entries));
}

class DictType final : public Object {
 public:
  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return make_dict(arguments); }
  Value attribute(const Value& name) override {
    return name.bytes() == "fromkeys" ? make_function(dict_from_keys) : Value::undefined(name);
  }
};

Value make_namespace(const Arguments& arguments, NamespacePool& namespaces) {
  const Value initial = make_dict(arguments);
  Namespace& made = namespaces.make();
  for (const auto& [name, value] : initial.as_dict().entries()) made.set(name, value);
  return NamespacePool::refer_to(made);
}

Value joiner(const Arguments& arguments) {
  const Value separator = arguments.bind({{"sep", Value::string(", ")}})[0];
  return make_function(
      [separator, used = false](const Arguments& none) mutable {
        none.expect_none();
        return std::exchange(used, true) ? separator : Value::string("");
      },
      separator.nesting());
}

// NOLINTNEXTLINE(misc-multiple-inheritance): its bound methods share ownership of it.
class Cycler final : public Object, public std::enable_shared_from_this<Cycler> {
 public:
  explicit Cycler(Value items) : items_(std::move(items)) {}

  std::string_view type_name() const override { return "cycler"; }

  Value attribute(const Value& name) override {
    if (name.bytes() == "current") return items_.as_list()[position_];
    if (name.bytes() != "next" && name.bytes() != "reset") return Value::undefined(name);
    return make_function(
        [self = shared_from_this(), resets = name.bytes() == "reset"](const Arguments& none) {
          none.expect_none();
          const List& items = self->items_.as_list();
          const std::size_t current =
              std::exchange(self->position_, resets ? 0 : (self->position_ + 1) % items.size());
          return resets ? Value::none() : items[current];
        },
        items_.nesting() + 1);
  }

 private:
  Value items_;
  std::size_t position_ = 0;
};

Value cycler(const Arguments& arguments) {
  if (arguments.positional.empty()) fail("a cycler needs items to cycle through");
  const Value items = Value::list(List(arguments.positional.items()));
  return Value::object(std::make_shared<Cycler>(items), items.nesting());
}

Value raise_exception(const Arguments& arguments) {
  fail("{:.2000}", to_string(arguments.bind({"message"})[0]).bytes());
}

/// One directive of `datetime.strftime`, for a time without a zone.
std::string format_time(const std::string& directive, const std::tm& time, long microseconds) {
  if (directive == "%f") return fmt::format("{:06}", microseconds);
  if (directive == "%z" || directive == "%Z") return {};
  // Python leaves the locale alone; a host program's must not change a prompt.
  static const locale_t c_locale = ::newlocale(LC_ALL_MASK, "C", nullptr);
  std::array<char, 256> buffer{};
  return {buffer.data(), ::strftime_l(buffer.data(), buffer.size(), directive.c_str(), &time, c_locale)};
}

Value format_moment(const Arguments& arguments, const std::tm& time, long microseconds) {
  const auto [format] = arguments.bind({"format"});
  Text text;
  std::string directive;
  text.append_converted(format.text(), [&](char32_t code, std::string& out) {
    if (directive.empty() && code != '%') return utf8::append(out, code);
    utf8::append(directive, code);
    const bool modifier = std::u32string_view(U"-_^#0123456789EO").find(code) != std::u32string_view::npos;
    if (directive.size() > 1 && !modifier)
      out += format_time(std::exchange(directive, {}), time, microseconds);
  });
  text.append(directive);
  return Value::string(std::move(text));
}

Value strftime_now(const Arguments& arguments) {
  std::timespec now{};
  std::tm local{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  ::localtime_r(&now.tv_sec, &local);
  return format_moment(arguments, local, now.tv_nsec / 1000);
}

constexpr auto globals = std::to_array<Named<Value (*)(const Arguments&)>>({
    {"range", range},
    {"joiner", joiner},
    {"cycler", cycler},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
});

}  // namespace

Value stopped_clock() {
  return make_function([](const Arguments& arguments) {
    constexpr std::time_t moment = 1767268800;
    std::tm time{};
    ::gmtime_r(&moment, &time);
    return format_moment(arguments, time, 0);
  });
}

Value find_global(const Value& name, NamespacePool& namespaces) {
  if (name.bytes() == "dict") return Value::object(std::make_shared<DictType>());
  if (name.bytes() == "namespace") {
    return make_function(
        [&namespaces](const Arguments& arguments) { return make_namespace(arguments, namespaces); });
  }
  const auto function = find_named(globals, name.bytes());
  return function != nullptr ? make_function(function) : Value::undefined(name);
}

}  // namespace pestle::jinja
