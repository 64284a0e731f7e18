#include "gpu/code/embedded.hpp"

#include <set>
#include <sstream>

namespace pestle::gpu {
namespace {

void expand(std::string_view source, std::set<std::string>& included, std::string& text) {
  constexpr std::string_view directive = "#include \"gpu/kernels/";
  std::istringstream lines{std::string(source)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(directive)) {
      const std::string name = line.substr(directive.size(), line.rfind('"') - directive.size());
      if (included.insert(name).second) expand(find_embedded(name).value(), included, text);
    } else if (line != "#pragma once") {
      text += line + '\n';
    }
  }
}

}  // namespace

std::optional<std::string_view> find_embedded(std::string_view name) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name == name) return std::string_view(file.begin, file.end);
  }
  return std::nullopt;
}

std::string with_headers(std::string_view source) {
  std::set<std::string> included;
  std::string text;
  expand(source, included, text);
  return text;
}

}  // namespace pestle::gpu
