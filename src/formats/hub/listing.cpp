#include "formats/hub/listing.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/json.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

std::string string_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

}  // namespace

Listing parse_listing(std::string_view reply) {
  const Json root = parse_json(reply, "the server's reply");
  Listing listing{.commit = string_field(root, "sha")};
  if (const auto files = root.find("siblings"); files != root.end()) {
    for (const Json& file : *files) {
      std::string name = string_field(file, "rfilename");
      if (stays_inside(name)) listing.names.push_back(std::move(name));
    }
  }
  return listing;
}

std::optional<std::vector<std::string>> read_cached_listing(const std::filesystem::path& path) {
  if (!is_file(path)) return std::nullopt;
  Json root;
  try {
    root = read_json_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (!root.is_object() || root["format_version"] != 1 || !root["files"].is_object()) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [name, facts] : root["files"].get_ref<const Json::object_t&>()) {
    if (stays_inside(name)) names.push_back(name);
  }
  return names;
}

std::string format_cached_listing(const std::vector<std::string>& names) {
  // Searching an ordered object for each new key would take quadratic time.
  nlohmann::json files = nlohmann::json::object();
  for (const std::string& name : names) files[name] = nullptr;
  return nlohmann::json{{"format_version", 1}, {"files", files}}.dump();
}

}  // namespace pestle::hub
