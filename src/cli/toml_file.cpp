#include "cli/toml_file.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"

// toml++ 3.3 asserts, or with NDEBUG assumes, things that a malformed file makes false. It then reports the
// fault well enough.
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace pestle::cli {
namespace {

std::string place_in(const std::filesystem::path& file, const toml::source_region& region) {
  return fmt::format("{}:{}", file.string(), region.begin.line);
}

TomlValue plain_value(const toml::node& node, const std::filesystem::path& file, int depth) {
  using enum TomlValue::Type;
  TomlValue value{.place = place_in(file, node.source())};
  const auto set = [&](TomlValue::Type type, const auto& content) {
    value.type = type;
    value.text = fmt::format("{}", content);
  };
  if (node.is_string()) set(text, node.as_string()->get());
  // No command line can have one, and a path would end at it.
  if (value.text.find('\0') != std::string::npos)
    reject_argument("{}: a text cannot hold a NUL", value.place);
  if (node.is_integer()) set(number, node.as_integer()->get());
  if (node.is_floating_point()) set(number, node.as_floating_point()->get());
  if (node.is_boolean()) set(boolean, node.as_boolean()->get());
  if (node.is_array() && depth > 0) {
    value.type = list;
    for (const toml::node& item : *node.as_array()) value.items.push_back(plain_value(item, file, depth - 1));
  }
  if (node.is_table() && depth > 0) {
    value.type = table;
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, item] : *node.as_table()) entries.emplace_back(&key, &item);
    std::ranges::sort(entries, [](const auto& one, const auto& next) {
      return one.first->source().begin < next.first->source().begin;
    });
    for (const auto& [key, item] : entries)
      value.items.emplace_back(plain_value(*item, file, depth - 1)).key = key->str();
  }
  return value;
}

}  // namespace

std::vector<TomlValue> read_toml_file(const std::filesystem::path& file, std::size_t max_bytes, int depth) {
  // The parser goes a level down its stack for each dot of a key, with no limit of its own.
  constexpr int max_dots = 4096;
  const std::string text = read_text_file(file, max_bytes);
  if (std::ranges::count(text, '.') > max_dots)
    reject_argument("{}: the file has over the limit of {} dots", file.string(), max_dots);
  try {
    return plain_value(toml::parse(text), file, depth + 1).items;
  } catch (const toml::parse_error& error) {
    reject_argument("{}: not valid TOML: {}", place_in(file, error.source()), error.description());
  }
}

}  // namespace pestle::cli
