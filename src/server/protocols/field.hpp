// A request's JSON, read with errors that name the field at fault.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json.hpp"
#include "pestle/common.hpp"

namespace pestle::server {

/// A value and its path in the body. Null counts as absent, and reading a value of the wrong type, or one
/// that is absent, throws a `Refusal`.
class Field {
 public:
  /// The body, which must be an object.
  static Field parse(std::string_view body);

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const;
  bool is_number() const;
  bool is_array() const;
  bool is_object() const;
  /// Whether it is the value that the JSON text `json` spells.
  bool equals(std::string_view json) const;

  /// Absent too if this is.
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;
  std::size_t size() const;
  Field item(std::size_t index) const;
  /// None if it is absent.
  std::vector<Field> items() const;

  const std::string& string() const;
  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }
  /// An array of ids below `vocabulary`.
  std::vector<TokenId> token_ids(int vocabulary) const;
  /// An object, as JSON text.
  std::string object_text() const;
  const Json& object() const;
  /// Any value, as JSON text, or `fallback` if it is absent.
  std::string json_text(std::string_view fallback = "null") const;

  // These give nothing if the value is absent.
  std::optional<bool> boolean() const;
  std::optional<float> number(double least, double most) const;
  /// A `most` of `INT_MAX` stands for no limit: larger values become it.
  std::optional<int> integer(int least, int most) const;
  /// Any integer, signed or not, as its low 64 bits.
  std::optional<std::uint64_t> bits() const;

  const std::string& path() const { return path_; }
  /// The message is the path and then `problem`.
  [[noreturn]] void refuse(std::string_view problem, std::string code = "invalid_value") const;
  [[noreturn]] void refuse_type(std::string_view expected) const;

 private:
  Field(std::shared_ptr<const Json> body, const Json* value, std::string path);

  std::shared_ptr<const Json> body_;
  const Json* value_;
  std::string path_;
};

}  // namespace pestle::server
