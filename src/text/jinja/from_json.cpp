#include <nlohmann/json.hpp>

#include "formats/json.hpp"
#include "text/jinja/template.hpp"

namespace pestle::jinja {
namespace {

Value convert(const Json& json, bool marked) {
  if (json.is_string()) return Value::string(Text(json.get_ref<const std::string&>(), marked));
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_unsigned()) return Value::integer(json.get<std::uint64_t>());
  if (json.is_number_integer()) return Value::integer(json.get<std::int64_t>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (json.is_array()) {
    List items;
    for (const Json& item : json) items.add(convert(item, marked));
    return Value::list(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Dict entries;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    entries.set(Value::string(Text(key, marked)), convert(value, marked));
  }
  return Value::dict(std::move(entries));
}

}  // namespace

Value from_json(std::string_view json, std::string_view origin, bool marked) {
  return convert(parse_json(json, origin), marked);
}

}  // namespace pestle::jinja
