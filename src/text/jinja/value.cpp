#include "text/jinja/value.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <limits>

#include "base/error.hpp"
#include "text/jinja/characters.hpp"

namespace pestle::jinja {
namespace {

/// Up to here, comparing keys one by one is faster than hashing.
constexpr std::size_t small_dict_entries = 8;

std::size_t hash_of(const Value& key) {
  if (key.is_number()) return std::hash<double>()(key.as_real());
  if (key.is_string()) {
    spend_copying(key.bytes().size());
    return std::hash<std::string_view>()(key.bytes());
  }
  std::size_t hash = 0;
  if (key.is_list(ListKind::tuple)) {
    spend(key.length());
    for (const Value& item : key.as_list().items()) hash = hash * 31 + hash_of(item);
  }
  return hash;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

struct Value::String {
  static constexpr std::size_t not_counted = std::numeric_limits<std::size_t>::max();

  explicit String(Text content) : text(std::move(content)) { reservation.grow(sizeof(String)); }

  Text text;
  /// Counted on first use; atomic because threads share a template's literals.
  std::atomic<std::size_t> characters = not_counted;
  Reservation reservation;
};

Value::Value(Kind kind, std::shared_ptr<void> shared, int nesting)
    : shared_(std::move(shared)), kind_(kind), nesting_(nesting) {
  if (nesting > limits::value_nesting)
    fail("lists and dicts nest deeper than {} levels", limits::value_nesting);
}

Value Value::undefined(const Value& name) {
  return {Kind::undefined, name.is_string() ? name.shared_ : nullptr, 0};
}

Value Value::real(double value) { return {Kind::real, std::bit_cast<std::int64_t>(value)}; }

Value Value::string(Text text, bool markup) {
  Value value(Kind::string, std::make_shared<String>(std::move(text)), 0);
  value.markup_ = markup;
  return value;
}

Value Value::list(List items, ListKind kind) {
  int deepest = 0;
  for (const Value& item : items.items()) deepest = std::max(deepest, item.nesting_);
  Value value(Kind::list, std::make_shared<List>(std::move(items)), deepest + 1);
  value.list_kind_ = kind;
  return value;
}

Value Value::pair(Value first, Value second) {
  return list(List(std::array{std::move(first), std::move(second)}), ListKind::tuple);
}

Value Value::dict(Dict entries) {
  int deepest = 0;
  for (const auto& [key, value] : entries.entries())
    deepest = std::max({deepest, key.nesting_, value.nesting_});
  return {Kind::dict, std::make_shared<Dict>(std::move(entries)), deepest + 1};
}

Value Value::object(std::shared_ptr<Object> object, int held_nesting) {
  return {Kind::object, std::move(object), held_nesting + 1};
}

Integer Value::as_integer() const {
  if (!is_integer()) refuse("an integer");
  return scalar_;
}

double Value::as_real() const {
  if (!is_number()) refuse("a number");
  return is_integer() ? static_cast<double>(scalar_)
                      : std::bit_cast<double>(static_cast<std::int64_t>(scalar_));
}

const Text& Value::text() const {
  if (!is_string()) refuse("a string");
  return static_cast<const String*>(shared_.get())->text;
}

Text Value::take_text() && {
  const Text& shared = text();
  if (shared_.use_count() == 1) return std::move(static_cast<String*>(shared_.get())->text);
  // With room to spare: many templates grow the whole prompt in one variable, a few pieces at a time.
  Text copy;
  copy.reserve(shared.size() + shared.size() / 8);
  copy.append(shared);
  return copy;
}

const List& Value::as_list() const {
  if (!is_list()) refuse("a list");
  return *static_cast<const List*>(shared_.get());
}

const Dict& Value::as_dict() const {
  if (!is_dict()) refuse("a dict");
  return *static_cast<const Dict*>(shared_.get());
}

Object& Value::as_object() const {
  if (!is_object()) refuse("a function or a macro");
  return *static_cast<Object*>(shared_.get());
}

std::size_t Value::as_count(std::size_t if_negative) const {
  if (as_integer() < 0) return if_negative;
  return static_cast<std::size_t>(std::min<Integer>(scalar_, std::numeric_limits<std::int32_t>::max()));
}

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, 7> list_names = {
      "list", "tuple", "range", "generator", "dict_keys", "dict_values", "dict_items"};
  switch (kind_) {
    case Kind::undefined: return "undefined";
    case Kind::none: return "none";
    case Kind::boolean: return "bool";
    case Kind::integer: return "int";
    case Kind::real: return "float";
    case Kind::string: return "str";
    case Kind::list: return list_names.at(static_cast<std::size_t>(list_kind_));
    case Kind::dict: return "dict";
    case Kind::object: return as_object().type_name();
  }
  return {};
}

bool Value::truthy() const {
  switch (kind_) {
    case Kind::real: return as_real() != 0;
    case Kind::string: return !text().empty();
    case Kind::list: return list_kind_ == ListKind::generator || length() > 0;
    case Kind::dict: return length() > 0;
    case Kind::object: return true;
    default: return scalar_ != 0;
  }
}

std::size_t Value::length() const {
  if (is_undefined()) return 0;
  if (is_dict()) return as_dict().entries().size();
  if (is_list() && list_kind_ != ListKind::generator) return as_list().size();
  if (!is_string()) fail("a value of type {} has no length", type_name());
  std::atomic<std::size_t>& characters = static_cast<String*>(shared_.get())->characters;
  if (characters == String::not_counted) characters = count_characters(bytes());
  return characters;
}

bool Value::same_as(const Value& other) const {
  return !is_undefined() && kind_ == other.kind_ && scalar_ == other.scalar_ && shared_ == other.shared_;
}

const Value& Value::defined() const {
  if (!is_undefined()) return *this;
  if (!shared_) fail("the value is undefined");
  fail("'{:.80}' is undefined", static_cast<const String*>(shared_.get())->text.bytes());
}

void Value::refuse(std::string_view expected) const {
  fail("expected {}, found {}", expected, defined().type_name());
}

List::List(std::span<const Value> items) {
  for (const Value& item : items) add(item);
}

void List::add(Value item) {
  if (items_.size() == limits::list_items) fail("a list has more than {} items", limits::list_items);
  spend(1);
  reservation_.grow(sizeof(Value) + (items_.empty() ? sizeof(List) : 0));
  items_.push_back(std::move(item));
}

Dict::Dict(std::span<const Entry> entries) {
  for (const auto& [key, value] : entries) set(key, value);
}

std::optional<std::size_t> Dict::position_of(const Value& key) const {
  if (entries_.size() <= small_dict_entries) {
    const auto found =
        std::ranges::find_if(entries_, [&](const Entry& entry) { return equal(entry.key, key); });
    return found == entries_.end() ? std::nullopt : std::optional(found - entries_.begin());
  }
  for (auto [match, end] = positions_by_hash_.equal_range(hash_of(key)); match != end; ++match) {
    spend(1);
    if (equal(entries_[match->second].key, key)) return match->second;
  }
  return std::nullopt;
}

const Value* Dict::find(const Value& key) const {
  const std::optional<std::size_t> position = position_of(key);
  return position ? &entries_[*position].value : nullptr;
}

void Dict::set(Value key, Value value) {
  if (key.is_dict() || key.is_list(ListKind::list)) fail("a {} cannot be a key", key.type_name());
  spend(1);
  if (const std::optional<std::size_t> position = position_of(key)) {
    entries_[*position].value = std::move(value);
    return;
  }
  reservation_.grow(sizeof(Entry) + (entries_.empty() ? sizeof(Dict) : 0));
  entries_.push_back({std::move(key), std::move(value)});
  if (entries_.size() <= small_dict_entries) return;
  for (std::size_t i = positions_by_hash_.size(); i < entries_.size(); ++i) {
    positions_by_hash_.emplace(hash_of(entries_[i].key), i);
  }
}

Value Object::call(const Arguments& /*arguments*/) { fail("a {} cannot be called", type_name()); }

bool equal(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  if (left.is_string()) {
    if (left.bytes().size() != right.bytes().size()) return false;
    spend_copying(left.bytes().size());
    return left.bytes() == right.bytes();
  }
  if (left.is_undefined() || left.same_as(right)) return true;
  if (left.is_dict()) {
    spend(left.length());
    return equal_dicts(left.as_dict(), right.as_dict());
  }
  if (!left.is_list() || left.list_kind() != right.list_kind() || left.is_list(ListKind::generator))
    return false;
  spend(std::min(left.length(), right.length()));
  return std::ranges::equal(left.as_list().items(), right.as_list().items(), equal);
}

}  // namespace pestle::jinja
