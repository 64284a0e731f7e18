// Looking inside values: attributes, items, slices and iteration.
#pragma once

#include <cstddef>
#include <span>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

/// `subject.name`: a method if there is one, else an item, else undefined.
Value get_attribute(const Value& subject, const Value& name);

/// `subject[key]`: an item if there is one, else a method, else undefined.
Value get_item(const Value& subject, const Value& key);

/// `subject[start:stop:step]`, where each bound may be none.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

/// What a `for` loop visits: a list's items, a dict's keys or a string's characters. It uses up a generator.
class Items {
 public:
  explicit Items(const Value& iterable);

  std::span<const Value> all() const { return items_; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  std::size_t size() const { return items_.size(); }
  const Value& operator[](std::size_t index) const { return items_[index]; }

 private:
  Value owner_;
  std::span<const Value> items_;
};

/// A dict's keys, values or pairs; any other kind than the first two gives pairs.
Value view_of(const Dict& dict, ListKind kind);

}  // namespace pestle::jinja
