// Typed access to config.json and its kin.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"

namespace pestle {

/// A JSON object whose errors name the file and the field. A `null` field counts as absent.
class Config {
 public:
  static Config read(const std::filesystem::path& file);
  /// An empty object if the file does not exist.
  static Config read_if_present(const std::filesystem::path& file);
  static Config parse(std::string_view json, std::string origin);
  static Config empty() { return parse("{}", "config.json"); }

  /// Adds the fields of `defaults` that are not written here. One that is written as `null` stays so.
  Config with_defaults(const Config& defaults) const;
  Config without(std::string_view key) const;

  /// `T` is `bool`, `std::int64_t`, `double`, `std::string`, a `std::vector` of one of the last three, or
  /// `Config`.
  /// A lone integer or string reads as a list of one. A value of another type is an error, never a default.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  template <class T>
  T get(std::string_view key) const {
    std::optional<T> value = find<T>(key);
    if (!value) reject(key, "is missing");
    return *std::move(value);
  }

  template <class T>
  T get(std::string_view key, T fallback) const {
    return find<T>(key).value_or(std::move(fallback));
  }

  /// A count or a dimension: an integer from 1 to 2^31 - 1.
  std::int64_t size(std::string_view key, std::optional<std::int64_t> fallback = std::nullopt) const;

  bool has(std::string_view key) const;
  /// Whether the field is that string, such as "auto" in place of a number.
  bool says(std::string_view key, std::string_view word) const;
  std::int64_t field_count() const;
  std::vector<std::string> keys() const;

  /// Throws `<file>: "<key>" <problem>`.
  [[noreturn]] void reject(std::string_view key, std::string_view problem) const;

 private:
  Config(std::shared_ptr<const Json> object, std::string origin, std::string prefix);

  std::shared_ptr<const Json> object_;
  std::string origin_;
  std::string prefix_;
};

}  // namespace pestle
