#include "formats/module_list.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/paths.hpp"
#include "formats/weight_files.hpp"

namespace pestle {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_modules = 64;
/// Early releases named the file after the model's family.
constexpr std::array settings_names{"sentence_bert_config.json", "sentence_roberta_config.json",
                                    "sentence_xlm-roberta_config.json"};
constexpr std::array idle_arguments{"trust_remote_code", "padding_side", "use_fast", "use_cache"};

ListedModule read_module(const Config& entry) {
  ListedModule module{entry.get<std::string>("type"), entry.get<std::string>("path", "")};
  // The classes move between packages from one release to the next.
  if (module.type.starts_with("sentence_transformers.")) module.type.erase(0, module.type.rfind('.') + 1);
  if (module.path == ".") module.path.clear();
  if (!module.path.empty() && !stays_inside(module.path))
    entry.reject("path", fmt::format("is \"{}\", which is not inside the model's folder", module.path));
  return module;
}

void drop_idle_arguments(Json& settings) {
  for (const char* key : argument_sets) {
    if (!settings.contains(key) || !settings[key].is_object()) continue;
    for (const char* argument : idle_arguments) settings[key].erase(argument);
    if (settings[key].empty()) settings.erase(key);
  }
}

}  // namespace

std::vector<ListedModule> read_module_list(const fs::path& folder) {
  const fs::path file = folder / module_list_name;
  if (!is_listed(file)) return {};
  const Json list = read_json_file(file);
  if (!list.is_array() || list.empty() || list.size() > max_modules)
    fail("{}: must hold a list of 1 to {} modules", file.string(), max_modules);
  std::vector<ListedModule> modules;
  for (const Json& entry : list) {
    const std::string origin = fmt::format("{}, module {}", file.string(), modules.size());
    modules.push_back(read_module(Config::parse(entry.dump(), origin)));
  }
  return modules;
}

Config read_transformer_settings(const fs::path& folder) {
  const auto* name =
      std::ranges::find_if(settings_names, [&](const char* each) { return is_listed(folder / each); });
  if (name == settings_names.end()) return Config::empty();
  const fs::path file = folder / *name;
  Json settings = read_json_file(file);
  // The tokenizer's own limit overrules the module's.
  for (const char* key : {"tokenizer_args", "processor_kwargs"}) {
    if (!settings.contains(key) || !settings[key].contains("model_max_length")) continue;
    Json length = settings[key]["model_max_length"];
    settings[key].erase("model_max_length");
    settings["max_seq_length"] = std::move(length);
  }
  drop_idle_arguments(settings);
  return Config::parse(settings.dump(), file.string());
}

std::vector<std::string> module_files(const fs::path& folder) {
  const std::vector<ListedModule> modules = read_module_list(folder);
  if (modules.empty()) return {};
  std::vector<std::string> names{std::string(sentence_config_name)};
  for (const char* name : settings_names) {
    names.emplace_back(name);
    if (is_listed(folder / name)) break;
  }
  for (const auto& [type, path] : modules) {
    if (path.empty()) continue;
    if (type == "Pooling" || type == "Dense" || type == "Normalize")
      names.push_back((fs::path(path) / "config.json").string());
    if (type == "Dense" || type == "LayerNorm") names.push_back((fs::path(path) / weights_name).string());
  }
  return names;
}

}  // namespace pestle
