// A TOML file as plain data. toml++ is slow to compile, so only toml_file.cpp includes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace pestle::cli {

struct TomlValue {
  enum class Type : std::uint8_t { text, number, boolean, list, table, other };

  std::string key;    ///< Empty in a list.
  std::string place;  ///< Such as "pestle.toml:12".
  Type type = Type::other;
  std::string text;              ///< Of a text, a number or a boolean.
  std::vector<TomlValue> items;  ///< Of a list or a table, in the file's order.
};

/// The entries of its top table. Tables and lists that are nested deeper than `depth` are of the type
/// `other`.
std::vector<TomlValue> read_toml_file(const std::filesystem::path& file, std::size_t max_bytes, int depth);

}  // namespace pestle::cli
