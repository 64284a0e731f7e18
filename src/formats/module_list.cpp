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
/// Those that the models layer reads, and those that change no result.
constexpr auto known_settings =
    std::to_array<std::string_view>({"max_seq_length", "do_lower_case", "transformer_task", "modality_config",
                                     "module_output_name", "backend", "unpad_inputs", "cache_dir"});
/// The settings that hold arguments for transformers' model, tokenizer and config, by old and new names.
constexpr auto argument_sets =
    std::to_array<std::string_view>({"model_args", "model_kwargs", "tokenizer_args", "processor_kwargs",
                                     "processing_kwargs", "config_args", "config_kwargs"});
/// They say how to fetch the files, pad a batch or do the arithmetic, which is Pestle's own business.
constexpr auto idle_arguments = std::to_array<std::string_view>(
    {"trust_remote_code", "subfolder", "token", "cache_dir", "revision", "local_files_only",
     "use_safetensors", "padding_side", "use_fast", "use_cache", "dtype", "torch_dtype",
     "attn_implementation", "device_map", "low_cpu_mem_usage", "add_pooling_layer"});

ListedModule read_module(const Config& entry) {
  ListedModule module{entry.get<std::string>("type"), entry.get<std::string>("path", "")};
  // The classes move between packages from one release to the next.
  if (module.type.starts_with("sentence_transformers.")) module.type.erase(0, module.type.rfind('.') + 1);
  if (module.path == ".") module.path.clear();
  if (!module.path.empty() && !stays_inside(module.path))
    entry.reject("path", fmt::format("is \"{}\", which is not inside the model's folder", module.path));
  return module;
}

void refuse_unapplied_settings(const Json& settings, const Config& named) {
  for (const auto& [key, value] : settings.items()) {
    if (value.is_null() || std::ranges::count(known_settings, key) > 0) continue;
    if (std::ranges::count(argument_sets, key) == 0) named.reject(key, "is not supported");
    const auto arguments = named.get<Config>(key);
    for (const auto& argument : value.items()) {
      if (!argument.value().is_null() && std::ranges::count(idle_arguments, argument.key()) == 0)
        arguments.reject(argument.key(), "is not supported; the model's own files must say how it runs");
    }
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
  Config result = Config::parse(settings.dump(), file.string());
  refuse_unapplied_settings(settings, result);
  return result;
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
    if (type == "Pooling" || type == "Dense" || type == "Normalize" || type == "LogitScore")
      names.push_back((fs::path(path) / "config.json").string());
    if (type == "Dense" || type == "LayerNorm") names.push_back((fs::path(path) / weights_name).string());
  }
  return names;
}

}  // namespace pestle
