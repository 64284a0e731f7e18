#include "text/dialects/argument_types.hpp"

#include <nlohmann/json.hpp>
#include <optional>

#include "formats/json_text.hpp"
#include "text/dialects/literal_reader.hpp"

namespace pestle::text {
namespace {

using Plain = nlohmann::json;

constexpr unsigned any_type = ~0U;

constexpr unsigned bit_of(Plain::value_t type) { return 1U << static_cast<unsigned>(type); }

unsigned type_of(const Plain& value) {
  return bit_of(value.is_number() ? Plain::value_t::number_float : value.type());
}

unsigned type_named(const Plain& name) {
  static const Plain samples{
      {"null", nullptr},         {"boolean", true},          {"integer", 0}, {"number", 0}, {"string", ""},
      {"array", Plain::array()}, {"object", Plain::object()}};
  const auto found = name.is_string() ? samples.find(name.get<std::string>()) : samples.end();
  return found == samples.end() ? any_type : type_of(*found);
}

class TypeFinder {
 public:
  explicit TypeFinder(const Plain& root) : root_(root) {}

  unsigned types_of(const Plain& schema) {
    // References may go round in a circle.
    if (!schema.is_object() || --steps_left_ < 0) return any_type;
    const auto own = [this](const Plain& branch) { return types_of(branch); };
    unsigned types = union_of(schema, "type", type_named) & union_of(schema, "enum", type_of) &
                     union_of(schema, "anyOf", own) & union_of(schema, "oneOf", own);
    if (schema.contains("const")) types &= type_of(schema["const"]);
    if (const auto parts = schema.find("allOf"); parts != schema.end()) {
      for (const Plain& part : *parts) types &= types_of(part);
    }
    if (const Plain* target = target_of(schema)) types &= types_of(*target);
    return schema.value("nullable", Plain()) == true ? types | type_of(nullptr) : types;
  }

  /// Those that any part of an object's schema gives it; 0 if none speaks of it.
  unsigned types_of_member(const Plain& schema, const std::string& name) {
    if (!schema.is_object() || --steps_left_ < 0) return 0;
    if (const auto all = schema.find("properties"); all != schema.end() && all->contains(name))
      return types_of((*all)[name]);
    const Plain* const target = target_of(schema);
    unsigned types = target == nullptr ? 0 : types_of_member(*target, name);
    for (const char* key : {"allOf", "anyOf", "oneOf"}) {
      if (!schema.contains(key)) continue;
      for (const Plain& branch : schema[key]) types |= types_of_member(branch, name);
    }
    const auto others = schema.find("additionalProperties");
    return types == 0 && others != schema.end() && others->is_object() ? types_of(*others) : types;
  }

 private:
  const Plain* target_of(const Plain& schema) const {
    const auto reference = schema.find("$ref");
    if (reference == schema.end()) return nullptr;
    try {
      return &root_.at(Plain::json_pointer(reference->get<std::string>().erase(0, 1)));
    } catch (const Plain::exception&) {
      return nullptr;
    }
  }

  static unsigned union_of(const Plain& schema, const char* key, const auto& types_in) {
    const auto list = schema.find(key);
    if (list == schema.end()) return any_type;
    unsigned types = 0;
    for (const Plain& entry : *list) types |= types_in(entry);
    return types;
  }

  const Plain& root_;
  int steps_left_ = 64;
};

}  // namespace

ArgumentType ArgumentType::only_strings() { return ArgumentType(bit_of(Plain::value_t::string)); }

ArgumentType ArgumentType::no_strings() { return ArgumentType(~bit_of(Plain::value_t::string)); }

bool ArgumentType::is_only_string() const { return types_ == only_strings().types_; }

std::string ArgumentType::as_json(std::string_view text) const {
  const std::optional<std::string> json = literal_as_json(text);
  const unsigned strings = only_strings().types_;
  // Quotes around a string are part of it. And a value of the wrong type is at least what the model meant.
  const unsigned taken = (types_ & strings) == 0 ? any_type : types_ & ~strings;
  return json && (type_of(Plain::parse(*json)) & taken) != 0 ? *json : JsonText(text).text();
}

ArgumentType argument_type(const Plain& parameters, const std::string& name) {
  const unsigned types = TypeFinder(parameters).types_of_member(parameters, name);
  return types == 0 ? ArgumentType() : ArgumentType(types);
}

}  // namespace pestle::text
