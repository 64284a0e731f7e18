#include "formats/json_checks.hpp"

#include "base/error.hpp"
#include "formats/lfs_pointer.hpp"

namespace pestle {

void check_json_text(std::string_view json, std::string_view origin, std::size_t max_items) {
  if (json.find_first_not_of(" \t\r\n") == std::string_view::npos)
    fail("{}: the file is empty, where JSON was expected", origin);
  refuse_lfs_pointer(json, origin);
  if (json.size() <= max_items) return;
  std::size_t items = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char byte = json[at];
    if (byte == '"') is_in_string = !is_in_string;
    if (is_in_string && byte == '\\') ++at;
    if (!is_in_string && (byte == ',' || byte == ':' || byte == '[' || byte == '{') && ++items > max_items)
      fail("{}: over the limit of {} JSON keys and values", origin, max_items);
  }
}

}  // namespace pestle
