#include "formats/paths.hpp"

#include <algorithm>
#include <system_error>

namespace pestle {

namespace fs = std::filesystem;

bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

bool stays_inside(std::string_view name) {
  const auto is_unsafe = [](unsigned char byte) { return byte < ' ' || byte == '\\'; };
  if (name.empty() || name.front() == '/' || std::ranges::any_of(name, is_unsafe)) return false;
  const fs::path path(name);
  return path.has_filename() && path.filename() != "." &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace pestle
