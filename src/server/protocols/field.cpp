#include "server/protocols/field.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/lone_surrogates.hpp"
#include "server/protocols/body_size.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

/// Some clients write every number with a fraction.
bool is_whole(const Json& value) {
  return value.is_number() && std::isfinite(value.get<double>()) &&
         std::trunc(value.get<double>()) == value.get<double>();
}

std::string describe(const Json& value) {
  if (value.is_number()) return fmt::format("{}", value.get<double>());
  return fmt::format("{} {}", value.is_structured() ? "an" : "a", value.type_name());
}

std::string member_path(std::string_view object, std::string_view key) {
  return fmt::format("{}{}{}", object, object.empty() ? "" : ".", key);
}

}  // namespace

Field::Field(std::shared_ptr<const Json> body, const Json* value, std::string path)
    : body_(std::move(body)),
      value_(value != nullptr && !value->is_null() ? value : nullptr),
      path_(std::move(path)) {}

Field Field::parse(std::string_view body) {
  require_few_values(body);
  std::shared_ptr<const Json> json;
  try {
    json = std::make_shared<const Json>(parse_json(without_lone_surrogates(body), "the request body"));
  } catch (const Error& error) {
    throw Refusal(400, error.what(), "invalid_json");
  }
  if (!json->is_object()) throw Refusal(400, "the request body must be a JSON object", "invalid_json");
  return {json, json.get(), ""};
}

bool Field::is_string() const { return value_ != nullptr && value_->is_string(); }
bool Field::is_number() const { return value_ != nullptr && value_->is_number(); }
bool Field::is_array() const { return value_ != nullptr && value_->is_array(); }
bool Field::is_object() const { return value_ != nullptr && value_->is_object(); }

bool Field::equals(std::string_view json) const {
  return value_ != nullptr && *value_ == parse_json(json, path_);
}

const Json& Field::object() const {
  if (!is_object()) refuse_type("an object");
  return *value_;
}

Field Field::operator[](std::string_view key) const {
  std::string path = member_path(path_, key);
  if (value_ == nullptr) return {body_, nullptr, std::move(path)};
  const auto found = object().find(key);
  return {body_, found == value_->end() ? nullptr : &*found, std::move(path)};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) {
    members.emplace_back(key, Field(body_, &value, member_path(path_, key)));
  }
  return members;
}

std::size_t Field::size() const {
  if (!is_array()) refuse_type("an array");
  return value_->size();
}

Field Field::item(std::size_t index) const {
  return {body_, index < size() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index)};
}

std::vector<Field> Field::items() const {
  std::vector<Field> all;
  for (std::size_t i = 0; *this && i < size(); ++i) all.push_back(item(i));
  return all;
}

const std::string& Field::string() const {
  if (!is_string()) refuse_type("a string");
  return value_->get_ref<const std::string&>();
}

std::vector<TokenId> Field::token_ids(int vocabulary) const {
  std::vector<TokenId> ids;
  ids.reserve(size());
  for (const Json& id : *value_) {
    if (!is_whole(id) || id.get<double>() < 0 || id.get<double>() >= vocabulary) {
      item(ids.size()).refuse_type(fmt::format("a token id from 0 to {}", vocabulary - 1));
    }
    ids.push_back(id.get<TokenId>());
  }
  return ids;
}

std::string Field::object_text() const { return object().dump(); }

std::string Field::json_text(std::string_view fallback) const {
  return *this ? value_->dump() : std::string(fallback);
}

std::optional<bool> Field::boolean() const {
  if (value_ == nullptr) return std::nullopt;
  if (!value_->is_boolean()) refuse_type("true or false");
  return value_->get<bool>();
}

std::optional<float> Field::number(double least, double most) const {
  if (value_ == nullptr) return std::nullopt;
  if (!is_number() || !(value_->get<double>() >= least && value_->get<double>() <= most)) {
    refuse_type(fmt::format("a number from {} to {}", least, most));
  }
  return value_->get<float>();
}

std::optional<int> Field::integer(int least, int most) const {
  if (value_ == nullptr) return std::nullopt;
  const bool limited = most != INT_MAX;
  if (!is_whole(*value_) || value_->get<double>() < least || (limited && value_->get<double>() > most)) {
    refuse_type(limited ? fmt::format("an integer from {} to {}", least, most)
                        : fmt::format("an integer of {} or more", least));
  }
  return static_cast<int>(std::min<double>(value_->get<double>(), most));
}

std::optional<std::uint64_t> Field::bits() const {
  if (value_ == nullptr) return std::nullopt;
  if (value_->is_number_unsigned()) return value_->get<std::uint64_t>();
  const bool fits =
      value_->is_number_integer() || (is_whole(*value_) && std::abs(value_->get<double>()) < 0x1p63);
  if (!fits) refuse_type("an integer of 64 bits");
  return static_cast<std::uint64_t>(value_->get<std::int64_t>());
}

void Field::refuse(std::string_view problem, std::string code) const {
  throw Refusal(400, fmt::format("{} {}", path_, problem), std::move(code), path_);
}

void Field::refuse_type(std::string_view expected) const {
  if (value_ == nullptr)
    refuse(fmt::format("is required, and must be {}", expected), "missing_required_parameter");
  refuse(fmt::format("must be {}, but it is {}", expected, describe(*value_)));
}

}  // namespace pestle::server
