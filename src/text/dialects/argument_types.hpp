// Where a call's strings have no quotes, `02134` and `true` mean what the tool's schema says.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace pestle::text {

/// The types that one argument may have.
class ArgumentType {
 public:
  /// Any type.
  ArgumentType() = default;
  explicit ArgumentType(unsigned types) : types_(types) {}
  static ArgumentType only_strings();
  static ArgumentType no_strings();

  bool is_only_string() const;
  /// The JSON for `text`: the value that it spells, if its type is allowed, and else the string.
  std::string as_json(std::string_view text) const;

 private:
  unsigned types_ = ~0U;
};

/// By name. `parameters` is a JSON schema, as text; whatever it does not say clearly is left out.
std::map<std::string, ArgumentType> read_argument_types(const std::string& parameters);

}  // namespace pestle::text
