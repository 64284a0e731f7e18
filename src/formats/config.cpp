#include "formats/config.hpp"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <type_traits>
#include <utility>

#include "base/error.hpp"
#include "formats/paths.hpp"

namespace pestle {
namespace {

const Json* member(const Json& object, std::string_view key) {
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == key) return value.is_null() ? nullptr : &value;
  }
  return nullptr;
}

std::string describe(const Json& value) {
  constexpr std::size_t longest_quoted = 60;
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  if (text.size() > longest_quoted) text.replace(longest_quoted, std::string::npos, "...");
  return text;
}

/// How a field is read as a `T`: what is expected of it, and its value if it is that.
template <class T>
struct Field;

template <>
struct Field<bool> {
  static constexpr std::string_view expected = "true or false";
  static std::optional<bool> read(const Json& value) {
    return value.is_boolean() ? std::optional(value.get<bool>()) : std::nullopt;
  }
};

template <>
struct Field<double> {
  static constexpr std::string_view expected = "a number";
  static std::optional<double> read(const Json& value) {
    if (value.is_number()) return value.get<double>();
    // This is how transformers saves the numbers that JSON lacks.
    const Json* tag = value.is_object() && value.size() == 1 ? member(value, "__float__") : nullptr;
    if (tag == nullptr) return std::nullopt;
    if (*tag == "Infinity") return std::numeric_limits<double>::infinity();
    if (*tag == "-Infinity") return -std::numeric_limits<double>::infinity();
    return *tag == "NaN" ? std::optional(std::numeric_limits<double>::quiet_NaN()) : std::nullopt;
  }
};

template <>
struct Field<std::string> {
  static constexpr std::string_view expected = "a string";
  static std::optional<std::string> read(const Json& value) {
    return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
  }
};

template <>
struct Field<std::int64_t> {
  static constexpr std::string_view expected = "a 64-bit integer";
  static std::optional<std::int64_t> read(const Json& value) {
    if (!value.is_number()) return std::nullopt;
    if (value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>())) {
      return std::nullopt;
    }
    if (value.is_number_float()) {
      const auto number = value.get<double>();
      if (std::trunc(number) != number || std::abs(number) >= 0x1p63) return std::nullopt;
    }
    return value.get<std::int64_t>();
  }
};

template <class T>
std::optional<std::vector<T>> read_items(const Json& value) {
  std::vector<T> list;
  // Iterating over a lone value visits it once.
  for (const Json& item : value) {
    std::optional<T> read = Field<T>::read(item);
    if (!read) return std::nullopt;
    list.push_back(*std::move(read));
  }
  return list;
}

template <>
struct Field<std::vector<double>> {
  static constexpr std::string_view expected = "a list of numbers";
  static std::optional<std::vector<double>> read(const Json& value) {
    return value.is_array() ? read_items<double>(value) : std::nullopt;
  }
};

template <>
struct Field<std::vector<std::string>> {
  static constexpr std::string_view expected = "a list of strings";
  static std::optional<std::vector<std::string>> read(const Json& value) {
    return value.is_object() ? std::nullopt : read_items<std::string>(value);
  }
};

template <>
struct Field<std::vector<std::int64_t>> {
  static constexpr std::string_view expected = "an integer or a list of integers";
  static std::optional<std::vector<std::int64_t>> read(const Json& value) {
    return value.is_object() ? std::nullopt : read_items<std::int64_t>(value);
  }
};

}  // namespace

Config::Config(std::shared_ptr<const Json> object, std::string origin, std::string prefix)
    : object_(std::move(object)), origin_(std::move(origin)), prefix_(std::move(prefix)) {}

Config Config::read(const std::filesystem::path& file) { return parse(read_json_text(file), file.string()); }

Config Config::read_if_present(const std::filesystem::path& file) {
  return is_listed(file) ? read(file) : parse("{}", file.string());
}

Config Config::parse(std::string_view json, std::string origin) {
  auto object = std::make_shared<const Json>(parse_json(json, origin));
  if (!object->is_object()) fail("{}: must hold a JSON object, not {}", origin, describe(*object));
  return {std::move(object), std::move(origin), ""};
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  for (const auto& [key, value] : object_->get_ref<const Json::object_t&>()) names.push_back(key);
  return names;
}

Config Config::without(std::string_view key) const {
  Json rest = *object_;
  rest.erase(std::string(key));
  return {std::make_shared<const Json>(std::move(rest)), origin_, prefix_};
}

Config Config::with_defaults(const Config& defaults) const {
  Json merged = *object_;
  // Appended, since an ordered object's own insertion searches all that it holds.
  auto& fields = static_cast<Json::object_t::Container&>(merged.get_ref<Json::object_t&>());
  std::set<std::string_view> given;
  for (const auto& [key, value] : object_->get_ref<const Json::object_t&>()) given.insert(key);
  for (const auto& [key, value] : defaults.object_->get_ref<const Json::object_t&>()) {
    if (!given.contains(key)) fields.emplace_back(key, value);
  }
  return {std::make_shared<const Json>(std::move(merged)), origin_, prefix_};
}

template <class T>
std::optional<T> Config::find(std::string_view key) const {
  const Json* value = member(*object_, key);
  if (value == nullptr) return std::nullopt;
  if constexpr (std::is_same_v<T, Config>) {
    if (!value->is_object()) reject(key, fmt::format("must be an object, not {}", describe(*value)));
    return Config(std::shared_ptr<const Json>(object_, value), origin_, fmt::format("{}{}.", prefix_, key));
  } else {
    std::optional<T> result = Field<T>::read(*value);
    if (!result) reject(key, fmt::format("must be {}, not {}", Field<T>::expected, describe(*value)));
    return result;
  }
}

template std::optional<bool> Config::find(std::string_view) const;
template std::optional<std::int64_t> Config::find(std::string_view) const;
template std::optional<double> Config::find(std::string_view) const;
template std::optional<std::string> Config::find(std::string_view) const;
template std::optional<std::vector<std::int64_t>> Config::find(std::string_view) const;
template std::optional<std::vector<double>> Config::find(std::string_view) const;
template std::optional<std::vector<std::string>> Config::find(std::string_view) const;
template std::optional<Config> Config::find(std::string_view) const;

std::int64_t Config::size(std::string_view key, std::optional<std::int64_t> fallback) const {
  constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
  const std::int64_t value = fallback ? get(key, *fallback) : get<std::int64_t>(key);
  if (value < 1 || value > largest) reject(key, fmt::format("must be from 1 to {}, not {}", largest, value));
  return value;
}

std::int64_t Config::field_count() const { return std::ssize(*object_); }

bool Config::has(std::string_view key) const { return member(*object_, key) != nullptr; }

bool Config::says(std::string_view key, std::string_view word) const {
  const Json* value = member(*object_, key);
  return value != nullptr && value->is_string() && value->get_ref<const std::string&>() == word;
}

void Config::reject(std::string_view key, std::string_view problem) const {
  fail("{}: \"{}{}\" {}", origin_, prefix_, key, problem);
}

}  // namespace pestle
