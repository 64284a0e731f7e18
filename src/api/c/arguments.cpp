#include "api/c/arguments.hpp"

#include <cstdint>

#include "api/c/status.hpp"
#include "base/error.hpp"

namespace pestle::c {
namespace {

/// More than a process can address.
constexpr std::size_t impossible_bytes = std::size_t{1} << 48;

}  // namespace

void require_pointer(const void* pointer, std::string_view name) {
  if (pointer == nullptr) reject_argument("{} is null", name);
}

void require_array(const void* items, std::size_t count, std::size_t item_size, std::string_view name) {
  if (count > 0) require_pointer(items, name);
  if (count >= impossible_bytes / item_size) reject_argument("{} cannot have a length of {}", name, count);
}

void require_capacity(const void* buffer, std::size_t capacity, std::size_t needed, std::string_view name) {
  if (capacity < needed) {
    throw StatusError(PESTLE_BUFFER_TOO_SMALL,
                      fmt::format("{} has a capacity of {}, but {} is needed", name, capacity, needed));
  }
  if (needed > 0) require_pointer(buffer, name);
}

void require_struct_size(std::size_t size, std::size_t latest_size, std::string_view name) {
  if (size > 0 && size <= latest_size && size % alignof(void*) == 0) return;
  reject_argument(
      "{} has a size of {} bytes, but this library's has {}: it was not initialised, or the program was "
      "built "
      "for a later version of Pestle",
      name, size, latest_size);
}

std::string_view text_at(const char* text, std::string_view name) {
  require_pointer(text, name);
  return text;
}

std::vector<std::string> texts_at(const char* const* texts, std::size_t count, std::string_view name) {
  std::vector<std::string> copies;
  for (const char* text : array_at(texts, count, name)) {
    if (text == nullptr) reject_argument("{}[{}] is null", name, copies.size());
    copies.emplace_back(text);
  }
  return copies;
}

}  // namespace pestle::c
