// The names that one kind of object in a request may have, so that a wrong one is never silently ignored.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "server/protocols/field.hpp"

namespace pestle::server {

namespace limits {
inline constexpr std::size_t unknown_names = 256;  ///< In one object.
}  // namespace limits

/// A parameter that would change the reply, and that Pestle lacks or knows by another name.
struct Unsupported {
  std::string_view name;
  std::string_view neutral;  ///< As JSON, the value that changes nothing, if any, or two as in `0 or 1`.
  std::string_view instead;
};

void refuse_if_set(const Field& body, const Unsupported& parameter);

struct FieldNames {
  /// The kind of object, for the log. Empty if any other name has a use too, as a template's variables have.
  std::string_view owner;
  std::vector<std::string_view> read;
  /// Those that clients send and that cannot change the reply.
  std::vector<std::string_view> harmless;
  std::vector<Unsupported> unsupported;

  /// These names and those of `more`.
  FieldNames with(const FieldNames& more) const;

  /// Refuses an unsupported member and a near miss of a name, and logs any other unknown name the first time
  /// that it comes. Whether `object` is an object is left to those who read it.
  void check(const Field& object) const;
};

}  // namespace pestle::server
