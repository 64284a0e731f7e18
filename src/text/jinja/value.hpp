// The values that templates compute with. Strings, lists and dicts are immutable and shared.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/jinja/budget.hpp"
#include "text/jinja/text.hpp"

namespace pestle::jinja {

/// Holds every integer of JSON, signed or not. Arithmetic that overflows it is an error.
__extension__ using Integer = __int128;

class Dict;
class List;
class Object;

/// Python types that are all stored as a `List`, but print, compare or index differently.
enum class ListKind : std::uint8_t { list, tuple, range, generator, dict_keys, dict_values, dict_items };

class Value {
 public:
  enum class Kind : std::uint8_t { undefined, none, boolean, integer, real, string, list, dict, object };

  Value() = default;
  /// Remembers `name`, if it is a string, to say what was missing.
  static Value undefined(const Value& name);
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool value) { return {Kind::boolean, value ? 1 : 0}; }
  static Value integer(Integer value) { return {Kind::integer, value}; }
  static Value real(double value);
  /// `markup` is Jinja's class of strings that are safe as HTML, which escape whatever is added to them.
  static Value string(Text text, bool markup = false);
  static Value string(std::string_view bytes) { return string(Text(bytes)); }
  static Value list(List items, ListKind kind = ListKind::list);
  static Value pair(Value first, Value second);
  static Value dict(Dict entries);
  /// `held_nesting` is the deepest `nesting()` of the values that the object owns.
  static Value object(std::shared_ptr<Object> object, int held_nesting = 0);

  Kind kind() const { return kind_; }
  bool is_undefined() const { return kind_ == Kind::undefined; }
  bool is_none() const { return kind_ == Kind::none; }
  /// As in Python, a boolean is an integer.
  bool is_integer() const { return kind_ == Kind::integer || kind_ == Kind::boolean; }
  bool is_number() const { return is_integer() || kind_ == Kind::real; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_markup() const { return markup_; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_list(ListKind kind) const { return is_list() && list_kind_ == kind; }
  /// A list, tuple or range: what has items by number.
  bool is_indexable_list() const { return is_list() && list_kind_ <= ListKind::range; }
  bool is_dict() const { return kind_ == Kind::dict; }
  bool is_object() const { return kind_ == Kind::object; }

  // Each of these throws if the value is of another type.
  Integer as_integer() const;
  double as_real() const;
  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const List& as_list() const;
  const Dict& as_dict() const;
  Object& as_object() const;
  /// A string's text, to append to. It is copied only if another value shares it.
  Text take_text() &&;
  /// An integer as a size or a count: negative ones become `if_negative`, and huge ones saturate.
  std::size_t as_count(std::size_t if_negative = 0) const;

  ListKind list_kind() const { return list_kind_; }
  int nesting() const { return nesting_; }
  std::string_view type_name() const;
  bool truthy() const;
  /// Python's `len`.
  std::size_t length() const;
  /// Python's `is`.
  bool same_as(const Value& other) const;
  /// Throws if the value is undefined.
  const Value& defined() const;
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  struct String;

  Value(Kind kind, Integer scalar) : scalar_(scalar), kind_(kind) {}
  Value(Kind kind, std::shared_ptr<void> shared, int nesting);

  Integer scalar_ = 0;  ///< A float is stored as its bits.
  std::shared_ptr<void> shared_;
  Kind kind_ = Kind::undefined;
  ListKind list_kind_ = ListKind::list;
  bool markup_ = false;
  int nesting_ = 0;  ///< Limited, so that printing, comparing and freeing may recurse.
};

class List {
 public:
  List() = default;
  explicit List(std::span<const Value> items);

  void add(Value item);
  std::span<const Value> items() const { return std::span(items_).subspan(consumed_); }
  std::size_t size() const { return items_.size() - consumed_; }
  bool empty() const { return size() == 0; }
  const Value& operator[](std::size_t index) const { return items()[index]; }
  /// A generator gives each item once: this drops the next `count`. They stay valid in memory.
  void consume(std::size_t count) const { consumed_ += count; }

 private:
  std::vector<Value> items_;
  mutable std::size_t consumed_ = 0;
  Reservation reservation_;
};

/// Keeps its keys in the order of their first insertion.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  Dict() = default;
  explicit Dict(std::span<const Entry> entries);

  void set(Value key, Value value);
  void set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const { return find(Value::string(key)); }
  std::span<const Entry> entries() const { return entries_; }

 private:
  std::optional<std::size_t> position_of(const Value& key) const;

  std::vector<Entry> entries_;
  std::unordered_multimap<std::size_t, std::size_t> positions_by_hash_;  ///< Only for a large dict.
  Reservation reservation_;
};

struct Arguments;

/// What has behaviour: functions, macros, namespaces and `loop`.
class Object {
 public:
  Object() { reservation_.grow(typical_bytes); }
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const Value& name) { return Value::undefined(name); }
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& arguments);

 private:
  static constexpr std::size_t typical_bytes = 192;
  Reservation reservation_;
};

/// Python's `==`.
bool equal(const Value& left, const Value& right);

}  // namespace pestle::jinja
