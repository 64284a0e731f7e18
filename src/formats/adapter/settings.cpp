#include "formats/adapter/settings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/adapter/names.hpp"

namespace pestle::adapter {
namespace {

/// Fields that make an adapter something other than a low-rank sum, and what it then is.
constexpr auto other_kinds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"use_dora", "DoRA"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "BD-LoRA"},
    {"alora_invocation_tokens", "Activated LoRA"},
    {"arrow_config", "Arrow"},
    {"kasa_config", "KaSA"},
    {"monteclora_config", "MonteCLoRA"},
    {"velora_config", "VeLoRA"},
    {"layer_replication", "a model with repeated layers"},
    {"trainable_token_indices", "trainable tokens"},
    {"enable_lora", "a LoRA on parts of a matrix"},
});

/// Those that are read, and those that matter only to training.
constexpr auto known_fields = std::to_array<std::string_view>({"alpha_pattern",
                                                               "astra_config",
                                                               "auto_mapping",
                                                               "base_model_name_or_path",
                                                               "bias",
                                                               "corda_config",
                                                               "ensure_weight_tying",
                                                               "eva_config",
                                                               "exclude_modules",
                                                               "fan_in_fan_out",
                                                               "inference_mode",
                                                               "init_lora_weights",
                                                               "layers_pattern",
                                                               "layers_to_transform",
                                                               "loftq_config",
                                                               "lora_alpha",
                                                               "lora_bias",
                                                               "lora_dropout",
                                                               "lora_ga_config",
                                                               "megatron_config",
                                                               "megatron_core",
                                                               "merge_weights",
                                                               "modules_to_save",
                                                               "peft_type",
                                                               "peft_version",
                                                               "qalora_group_size",
                                                               "r",
                                                               "rank_pattern",
                                                               "revision",
                                                               "runtime_config",
                                                               "target_modules",
                                                               "target_parameters",
                                                               "task_type",
                                                               "use_rslora"});

/// The others, such as PiSSA, take their first factors out of the model's own weights.
constexpr auto harmless_starts =
    std::to_array<std::string_view>({"gaussian", "eva", "orthogonal", "mica", "nora"});

bool is_set(const Json& value) { return !value.empty() && value != false; }

void check_start(const Json& value, const Config& config) {
  if (!value.is_string()) return;
  std::string start = value.get<std::string>();
  for (char& letter : start)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter;
  if (std::ranges::count(harmless_starts, start) > 0) return;
  config.reject(
      "init_lora_weights",
      fmt::format("is {}, which changes the model's own weights and is not supported; have PEFT convert "
                  "the adapter to a plain LoRA (path_initial_model_for_weight_conversion)",
                  value.dump()));
}

void check_fields(const Json& json, const Config& config, const std::string& origin,
                  const Observer& observer) {
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    if (key == "init_lora_weights") check_start(value, config);
    if (!is_set(value) || std::ranges::count(known_fields, key) > 0) continue;
    for (const auto& [field, kind] : other_kinds) {
      if (field == key) config.reject(key, fmt::format("asks for {}; only plain LoRA is supported", kind));
    }
    // This is how PEFT names the switch of each new variant.
    if (key.starts_with("use_") || key.ends_with("_config"))
      config.reject(key, "asks for an unknown variant; only plain LoRA is supported");
    observer.warn(fmt::format("{}: \"{}\" is not a field of PEFT's, and is ignored", origin, key));
  }
}

std::vector<std::string> read_names(const Json& json, const Config& config, const char* key) {
  if (!config.has(key)) return {};
  const Json& list = json.at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), [](const Json& x) { return x.is_string(); }))
    config.reject(key, "must be a list of names");
  return list.get<std::vector<std::string>>();
}

double read_rank(const Config& config, std::string_view key) {
  return static_cast<double>(config.size(key, 8));
}

double read_alpha(const Config& config, std::string_view key) {
  const auto alpha = config.get<double>(key, 8);
  if (!std::isfinite(static_cast<float>(alpha))) config.reject(key, "must be a finite number");
  return alpha;
}

}  // namespace

void require_plain_lora(const Config& config) {
  if (const auto type = config.get<std::string>("peft_type"); type != "LORA")
    config.reject("peft_type", fmt::format("is \"{}\"; only LORA is supported", type));
}

Settings::Settings(const std::filesystem::path& file, const Observer& observer)
    : config_(Config::read(file)), rank_stabilized_(config_.get<bool>("use_rslora", false)) {
  const Json json = read_json_file(file);
  require_plain_lora(config_);
  check_fields(json, config_, file.string(), observer);
  const auto place = [&](const char* key) { return fmt::format("{}: \"{}\"", file.string(), key); };
  const auto by_module = [&](const char* key, const char* patterns, auto read) {
    ByModule numbers{read(config_, key), {}};
    const std::optional<Config> table = config_.find<Config>(patterns);
    if (!table) return numbers;
    for (const auto& [expression, value] : json.at(patterns).get_ref<const Json::object_t&>()) {
      if (value.is_null()) table->reject(expression, "must be a number");
      numbers.exceptions.emplace_back(NamePattern(expression, NamePattern::Extent::ending, place(patterns)),
                                      read(*table, expression));
    }
    return numbers;
  };
  const auto choice = [&](const char* key) -> Choice {
    if (!config_.has(key) || !json.at(key).is_string()) return {{}, read_names(json, config_, key)};
    return {NamePattern(config_.get<std::string>(key), NamePattern::Extent::whole, place(key)), {}};
  };
  rank_ = by_module("r", "rank_pattern", read_rank);
  alpha_ = by_module("lora_alpha", "alpha_pattern", read_alpha);
  if (config_.has("target_modules") && json.at("target_modules") != "all-linear")
    modules_ = choice("target_modules");
  excluded_ = choice("exclude_modules");
  parameters_.endings = read_names(json, config_, "target_parameters");
  saved_.endings = read_names(json, config_, "modules_to_save");
  layers_ = config_.get<std::vector<std::int64_t>>("layers_to_transform", {});
}

bool Settings::Choice::has(std::string_view name) const {
  if (pattern) return pattern->matches(name);
  return std::ranges::any_of(endings, [&](const std::string& ending) { return has_ending(name, ending); });
}

double Settings::ByModule::at(std::string_view name) const {
  const auto found =
      std::ranges::find_if(exceptions, [&](const auto& each) { return each.first.matches(name); });
  return found == exceptions.end() ? usual : found->second;
}

std::int64_t Settings::rank(std::string_view name) const { return static_cast<std::int64_t>(rank_.at(name)); }

double Settings::scale(std::string_view name) const {
  return alpha_.at(name) / (rank_stabilized_ ? std::sqrt(rank_.at(name)) : rank_.at(name));
}

std::optional<bool> Settings::targets_module(std::string_view module) const {
  if (!modules_) return std::nullopt;
  if (excluded_.has(module) || saves(module) || !modules_->has(module)) return false;
  // A module that is named in full counts in any layer.
  if (layers_.empty() || modules_->pattern || std::ranges::count(modules_->endings, module) > 0) return true;
  return std::ranges::count(layers_, layer_of(module).value_or(-1)) > 0;
}

bool Settings::targets_parameter(std::string_view parameter) const { return parameters_.has(parameter); }

bool Settings::saves(std::string_view module) const {
  if (saved_.has(module)) return true;
  const std::size_t dot = module.rfind('.');
  return dot != std::string_view::npos && saves(module.substr(0, dot));
}

}  // namespace pestle::adapter
