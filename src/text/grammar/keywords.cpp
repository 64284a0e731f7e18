#include "text/grammar/keywords.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "formats/json_text.hpp"
#include "text/grammar/string_formats.hpp"

namespace pestle::text {
namespace {

Number read_number(std::string_view name, const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  require_form(value.is_number() && std::isfinite(value.get<double>()), name, "a finite number");
  return value.get<double>();
}

const std::string& read_string(std::string_view name, const Json& value) {
  require_form(value.is_string(), name, "a string");
  return value.get_ref<const std::string&>();
}

unsigned read_types(const Json& value) {
  static const std::map<std::string, unsigned> types{
      {"null", json_type::null},     {"boolean", json_type::boolean}, {"integer", json_type::integer},
      {"number", json_type::number}, {"string", json_type::string},   {"array", json_type::array},
      {"object", json_type::object}};
  constexpr std::string_view form =
      "null, boolean, integer, number, string, array or object, or a list of those";
  require_form(value.is_string() || (value.is_array() && !value.empty()), "type", form);
  unsigned all = 0;
  for (const Json& name : value) {
    const auto found = name.is_string() ? types.find(name.get_ref<const std::string&>()) : types.end();
    require_form(found != types.end(), "type", form);
    all |= found->second;
  }
  return all;
}

bool read_bound(const Json& schema, const std::string& name, const Json& value, NumberRules& rules) {
  const bool lower = name == "minimum" || name == "exclusiveMinimum";
  if (!lower && name != "maximum" && name != "exclusiveMaximum") return false;
  // In draft 4 and OpenAPI 3.0, the exclusive keyword is a flag on the other one.
  if (name.starts_with("exclusive") && value.is_boolean()) return true;
  const auto exclusive = schema.find(lower ? "exclusiveMinimum" : "exclusiveMaximum");
  Number bound = read_number(name, value);
  if (name.starts_with("exclusive") || (exclusive != schema.end() && *exclusive == true))
    bound = std::nextafter(bound, lower ? NumberRules::infinity : -NumberRules::infinity);
  if (lower) rules.minimum = std::max(rules.minimum, bound);
  if (!lower) rules.maximum = std::min(rules.maximum, bound);
  return true;
}

bool read_size(std::string_view name, const Json& value, Shape& shape) {
  const bool lower = name.starts_with("min");
  if (!lower && !name.starts_with("max")) return false;
  const std::string_view what = name.substr(3);
  if (what != "Length" && what != "Items" && what != "Properties") return false;
  CountRange& range = what == "Length"  ? shape.string.length
                      : what == "Items" ? shape.array.count
                                        : shape.object.count;
  const std::uint32_t count = read_count(name, value);
  if (lower) range.least = count;
  if (!lower) range.most = std::min(range.most, count);
  return true;
}

bool allows_anything(const Json& schema) { return schema == true || (schema.is_object() && schema.empty()); }

/// Whether it is a validation keyword that is not implemented, with a value that rules something out.
bool is_unenforceable(const Json& schema, std::string_view name, const Json& value) {
  if (name == "unevaluatedProperties")
    return !allows_anything(value) && !schema.contains("additionalProperties");
  if (name == "unevaluatedItems") return !allows_anything(value);
  constexpr std::array<std::string_view, 7> others{"$dynamicRef", "$recursiveRef", "divisibleBy",  "extends",
                                                   "disallow",    "formatMinimum", "formatMaximum"};
  return std::find(others.begin(), others.end(), name) != others.end();
}

}  // namespace

bool KeywordReader::read(const Json& schema, const std::string& name, const Json& value, Shape& shape) {
  if (name == "type") {
    shape.types &= read_types(value);
    shape.states_type = true;
  } else if (name == "required") {
    budget_.spend(4 * value.size());
    for (std::string& key : read_names(name, value)) shape.object.required.insert(std::move(key));
  } else if (name == "uniqueItems") {
    require_form(value.is_boolean(), name, "true or false");
    shape.array.is_unique = value == true;
  } else if (name == "multipleOf") {
    const Number step = read_number(name, value);
    require_form(step > 0, name, "above 0");
    require_small_step(step);
    shape.number.multiple_of = {step};
  } else if (name == "pattern") {
    const std::string& pattern = read_string(name, value);
    shape.string.languages.insert(for_keywords("'pattern'", [&] { return language_of(pattern); }));
    shape.string.keywords.insert("pattern");
  } else if (name == "format") {
    read_format(read_string(name, value), shape.string);
  } else if (is_unenforceable(schema, name, value)) {
    reject_argument("'{}' cannot be enforced", name);
  } else {
    return read_bound(schema, name, value, shape.number) || read_size(name, value, shape);
  }
  return true;
}

void KeywordReader::read_format(const std::string& name, StringRules& rules) {
  const std::optional<StringFormat> format = find_string_format(name);
  // JSON Schema's own formats are all known, and any other is only an annotation.
  if (!format) return;
  std::shared_ptr<const Language>& language = formats_[name];
  if (!language)
    language = for_keywords("'format'", [&] { return std::make_shared<const Language>(*format, budget_); });
  rules.languages.insert(language);
  rules.keywords.insert("format");
}

std::shared_ptr<const Language> KeywordReader::language_of(const std::string& pattern) {
  std::shared_ptr<const Language>& language = patterns_[pattern];
  if (!language) language = std::make_shared<const Language>(pattern, budget_);
  return language;
}

std::uint32_t read_count(std::string_view name, const Json& value) {
  const Number number = value.is_number() ? read_number(name, value) : -1;
  require_form(number >= 0 && number == std::floor(number), name, "a whole number, 0 or more");
  // No reply is long enough to tell a larger count from this one.
  return static_cast<std::uint32_t>(std::min<Number>(number, Grammar::unbounded - 1));
}

std::vector<std::string> read_names(std::string_view name, const Json& value) {
  const auto is_name = [](const Json& entry) { return entry.is_string(); };
  require_form(value.is_array() && std::all_of(value.begin(), value.end(), is_name), name, "a list of names");
  return value.get<std::vector<std::string>>();
}

void add_scalar(const Json& value, Shape& shape) {
  Scalar scalar{.type = value.is_null() ? json_type::null : json_type::boolean};
  std::string spelling;
  if (value.is_string()) {
    scalar = {.type = json_type::string, .string = value.get<std::string>()};
    spelling = JsonText(scalar.string).text();
  } else if (value.is_number()) {
    if (!std::isfinite(value.get<double>())) reject_argument("a number in 'enum' or 'const' must be finite");
    scalar.number = read_number("const", value) + 0;  // Without the sign of -0.
    scalar.type = scalar.number == std::floor(scalar.number) ? json_type::integer : json_type::fraction;
    spelling = decimal_text(scalar.number);
  } else {
    spelling = value.is_null() ? "null" : value == true ? "true" : "false";
  }
  if (!shape.scalars) shape = {.types = 0, .states_type = true, .scalars = Scalars()};
  shape.types |= scalar.type;
  shape.scalars->emplace(std::move(spelling), std::move(scalar));
}

void require_form(bool well_formed, std::string_view name, std::string_view form) {
  if (!well_formed) reject_argument("'{}' must be {}", name, form);
}

}  // namespace pestle::text
