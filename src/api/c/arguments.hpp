// Checks on what C callers pass.
#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/pestle.h"

namespace pestle::c {

void require_pointer(const void* pointer, std::string_view name);
/// Refuses null, unless there are no items, and a count that no array can have, as a negative one becomes.
void require_array(const void* items, std::size_t count, std::size_t item_size, std::string_view name);
void require_capacity(const void* buffer, std::size_t capacity, std::size_t needed, std::string_view name);
/// A caller's struct may be an earlier and shorter version of the library's.
void require_struct_size(std::size_t size, std::size_t latest_size, std::string_view name);

std::string_view text_at(const char* text, std::string_view name);
std::vector<std::string> texts_at(const char* const* texts, std::size_t count, std::string_view name);

template <class T>
std::span<const T> array_at(const T* items, std::size_t count, std::string_view name) {
  require_array(static_cast<const void*>(items), count, sizeof(T), name);
  return {items, count};
}

/// Clears the place for a result, which is how a failed call leaves it.
template <class T>
T& output(T* place, std::string_view name) {
  require_pointer(static_cast<const void*>(place), name);
  return *place = {};
}

template <class T>
std::optional<T> unless_default(T value) {
  return value == PESTLE_DEFAULT ? std::nullopt : std::optional(value);
}

/// Writes as much of `value` as the caller's struct has.
template <class Struct>
void write_struct(const Struct& value, Struct* place, std::size_t size, std::string_view name) {
  require_pointer(place, name);
  require_struct_size(size, sizeof value, name);
  std::memcpy(place, &value, size);
}

template <class Options>
void write_defaults(Options defaults, Options* place, std::size_t size) {
  defaults.struct_size = size;
  write_struct(defaults, place, size, "options");
}

/// What the caller's struct is too old to have keeps its default.
template <class Options>
Options read_options(const Options* given, Options defaults) {
  if (given == nullptr) return defaults;
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  require_struct_size(size, sizeof defaults, "options");
  std::memcpy(&defaults, given, size);
  return defaults;
}

}  // namespace pestle::c
