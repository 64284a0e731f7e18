#include "formats/hub/tagged_files.hpp"

#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "formats/gguf/shards.hpp"
#include "formats/hub/strings.hpp"

namespace pestle::hub {
namespace {

std::string file_name_of(const std::string& name) { return std::filesystem::path(name).filename(); }

/// Without its folder, its shard's number and its ending.
std::string stem_of(const std::string& name) {
  const std::string own = file_name_of(name);
  const bool is_shard = gguf::shard_names(own).size() > 1 || own.ends_with("-00001-of-00001.gguf");
  return own.substr(0, own.size() - std::string_view(is_shard ? "-00001-of-00002.gguf" : ".gguf").size());
}

/// The stem's last word. One publisher marks its own mixes of types with `UD-` before it.
std::string tag_of(const std::string& name) {
  const std::string stem = stem_of(name);
  const std::size_t start = stem.find_last_of("-.") + 1;
  return stem.substr(std::string_view(stem).substr(0, start).ends_with("-UD-") ? start - 3 : start);
}

/// Beside them lie vision towers, prediction heads and importance matrices.
std::vector<std::string> model_files(const std::vector<std::string>& names) {
  std::vector<std::string> models;
  for (const std::string& name : names) {
    const std::string own = lower_case(file_name_of(name));
    const bool is_other = own.find("mmproj") != std::string::npos || own.starts_with("mtp-") ||
                          own.starts_with("imatrix") || own.ends_with("imatrix.gguf") || own.starts_with('.');
    if (own.ends_with(".gguf") && !is_other && gguf::shard_names(name).front() == name)
      models.push_back(name);
  }
  return models;
}

}  // namespace

std::vector<std::string> files_tagged(std::string_view tag, const std::vector<std::string>& names) {
  const std::string wanted = lower_case(std::string(tag));
  std::vector<std::string> exact;
  std::vector<std::string> loose;
  for (const std::string& name : model_files(names)) {
    if (lower_case(tag_of(name)) == wanted || lower_case(file_name_of(name)) == wanted) exact.push_back(name);
    const std::string stem = lower_case(stem_of(name));
    if (stem.ends_with("-" + wanted) || stem.ends_with("_" + wanted)) loose.push_back(name);
  }
  return exact.empty() ? loose : exact;
}

std::vector<std::string> list_tags(const std::vector<std::string>& names) {
  std::vector<std::string> tags;
  for (const std::string& name : model_files(names))
    tags.push_back(files_tagged(tag_of(name), names).size() == 1 ? tag_of(name) : file_name_of(name));
  return tags;
}

std::string explain_tag(std::string_view tag, const std::vector<std::string>& names) {
  if (const std::vector<std::string> found = files_tagged(tag, names); found.size() > 1) {
    return fmt::format("has several files tagged {}: {}; put one's name after the colon", tag,
                       fmt::join(found, ", "));
  }
  std::set<std::string> tags;
  for (const std::string& name : model_files(names)) tags.insert(tag_of(name));
  if (tags.empty()) return "has no GGUF file; if it has safetensors weights, name it as owner/name alone";
  return fmt::format("has no GGUF file tagged {}; its tags are {}", tag, fmt::join(tags, ", "));
}

}  // namespace pestle::hub
