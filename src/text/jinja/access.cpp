#include "text/jinja/access.hpp"

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/characters.hpp"

namespace pestle::jinja {
namespace {

Value substring(const Value& string, std::size_t first, std::size_t count) {
  const std::string_view bytes = string.bytes();
  const bool ascii = string.length() == bytes.size();
  const std::size_t begin = ascii ? first : character_offset(bytes, first);
  const std::size_t size = ascii ? count : character_offset(bytes.substr(begin), count);
  return Value::string(string.text().part(begin, begin + size), string.is_markup());
}

std::optional<Value> find_item(const Value& subject, const Value& key) {
  if (subject.is_dict()) {
    const Value* found = subject.as_dict().find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integer() || !(subject.is_string() || subject.is_indexable_list())) return std::nullopt;
  const Integer size = subject.length();
  const Integer index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return std::nullopt;
  const auto position = static_cast<std::size_t>(index);
  return subject.is_string() ? substring(subject, position, 1) : subject.as_list()[position];
}

std::optional<Value> find_attribute(const Value& subject, const Value& name) {
  if (subject.is_object()) return subject.as_object().attribute(name);
  return find_method(subject, name);
}

/// The positions that a slice selects.
struct Selection {
  std::ptrdiff_t first = 0;
  std::ptrdiff_t step = 1;
  std::size_t count = 0;

  std::size_t operator[](std::size_t i) const {
    return static_cast<std::size_t>(first + static_cast<std::ptrdiff_t>(i) * step);
  }
};

Selection select(Integer size, const Value& start, const Value& stop, const Value& step) {
  const Integer stride = step.is_none() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const Integer lowest = stride > 0 ? 0 : -1;
  const Integer highest = lowest + size;
  const auto position = [&](const Value& bound, Integer fallback) {
    if (bound.is_none()) return fallback;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? size : 0), lowest, highest);
  };
  const Integer first = position(start, stride > 0 ? lowest : highest);
  const Integer last = position(stop, stride > 0 ? highest : lowest);
  const Integer count = (last - first + stride - (stride > 0 ? 1 : -1)) / stride;
  return {static_cast<std::ptrdiff_t>(first), static_cast<std::ptrdiff_t>(stride),
          static_cast<std::size_t>(std::max<Integer>(count, 0))};
}

Value slice_string(const Value& string, const Selection& selection) {
  if (selection.step == 1) return substring(string, selection[0], selection.count);
  const std::string_view bytes = string.bytes();
  spend_scanning(bytes.size());
  static_assert(limits::string_bytes <= std::numeric_limits<std::uint32_t>::max());
  std::vector<std::uint32_t> starts;
  for (std::uint32_t offset = 0; offset <= bytes.size(); ++offset) {
    if (offset == bytes.size() || !utf8::is_continuation(bytes[offset])) starts.push_back(offset);
  }
  Text text;
  for (std::size_t i = 0; i < selection.count; ++i) {
    text.append(string.text(), starts[selection[i]], starts[selection[i] + 1]);
  }
  return Value::string(std::move(text), string.is_markup());
}

Value characters_of(const Text& text) {
  List characters;
  for (std::size_t offset = 0; offset < text.size();) {
    const std::size_t begin = offset;
    utf8::next(text.bytes(), offset);
    characters.add(Value::string(text.part(begin, offset)));
  }
  return Value::list(std::move(characters));
}

Value list_of(const Value& iterable) {
  if (iterable.is_list()) return iterable;
  if (iterable.is_dict()) return view_of(iterable.as_dict(), ListKind::dict_keys);
  if (iterable.is_string()) return characters_of(iterable.text());
  if (!iterable.is_undefined()) fail("cannot loop over a value of type {}", iterable.type_name());
  return Value::list({});
}

}  // namespace

Value get_attribute(const Value& subject, const Value& name) {
  if (std::optional<Value> attribute = find_attribute(subject.defined(), name)) return std::move(*attribute);
  if (std::optional<Value> item = find_item(subject, name)) return std::move(*item);
  return Value::undefined(name);
}

Value get_item(const Value& subject, const Value& key) {
  if (std::optional<Value> item = find_item(subject.defined(), key)) return std::move(*item);
  if (!key.is_string()) return {};
  return find_attribute(subject, key).value_or(Value::undefined(key));
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!subject.is_string() && !subject.is_indexable_list()) subject.refuse("a string or a list to slice");
  const Selection selection = select(subject.length(), start, stop, step);
  if (subject.is_string()) return slice_string(subject, selection);
  const std::span<const Value> items = subject.as_list().items();
  List selected;
  for (std::size_t i = 0; i < selection.count; ++i) selected.add(items[selection[i]]);
  return Value::list(std::move(selected), subject.list_kind());
}

Items::Items(const Value& iterable) : owner_(list_of(iterable)), items_(owner_.as_list().items()) {
  if (owner_.is_list(ListKind::generator)) owner_.as_list().consume(items_.size());
}

Value view_of(const Dict& dict, ListKind kind) {
  List view;
  for (const auto& [key, value] : dict.entries()) {
    if (kind == ListKind::dict_keys) {
      view.add(key);
    } else {
      view.add(kind == ListKind::dict_values ? value : Value::pair(key, value));
    }
  }
  return Value::list(std::move(view), kind);
}

}  // namespace pestle::jinja
