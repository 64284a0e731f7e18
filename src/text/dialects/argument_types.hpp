// Where a call's strings have no quotes, `02134` and `true` mean what the tool's schema says.
#pragma once

#include <nlohmann/json_fwd.hpp>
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

/// `parameters` is a JSON schema. Where it is unclear, an argument may have any type.
ArgumentType argument_type(const nlohmann::json& parameters, const std::string& name);

}  // namespace pestle::text
