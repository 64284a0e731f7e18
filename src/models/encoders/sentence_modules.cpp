#include "models/encoders/sentence_modules.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "formats/checkpoint.hpp"
#include "ir/ops/pool.hpp"
#include "models/registry.hpp"

namespace pestle::models {
namespace {

namespace fs = std::filesystem;
using ir::Pooling;

struct PoolingName {
  std::string_view name;
  std::string_view flag;  ///< Earlier releases save these, and join the modes in this table's order.
  Pooling mode;
};

constexpr auto pooling_names = std::to_array<PoolingName>({
    {"cls", "pooling_mode_cls_token", Pooling::first},
    {"max", "pooling_mode_max_tokens", Pooling::max},
    {"mean", "pooling_mode_mean_tokens", Pooling::mean},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::mean_sqrt},
    {"weightedmean", "pooling_mode_weightedmean_tokens", Pooling::weighted_mean},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::last},
});

std::vector<Pooling> read_pooling_modes(const Config& config) {
  std::vector<Pooling> modes;
  if (!config.has("pooling_mode")) {
    for (const PoolingName& each : pooling_names) {
      if (config.get<bool>(each.flag, false)) modes.push_back(each.mode);
    }
    return modes.empty() ? std::vector{Pooling::mean} : modes;
  }
  for (const std::string& name : config.get<std::vector<std::string>>("pooling_mode")) {
    const auto* known = std::ranges::find(pooling_names, name, &PoolingName::name);
    if (known == pooling_names.end()) {
      config.reject("pooling_mode", fmt::format("has \"{}\"; supported modes are cls, max, mean, "
                                                "mean_sqrt_len_tokens, weightedmean and lasttoken",
                                                name));
    }
    modes.push_back(known->mode);
  }
  if (modes.empty() || modes.size() > pooling_names.size())
    config.reject("pooling_mode", fmt::format("must have 1 to {} modes", pooling_names.size()));
  return modes;
}

/// One module's files.
struct Module {
  fs::path folder;
  const Observer& observer;

  Config config() const { return Config::read(folder / "config.json"); }

  Value with_weights(const auto& build) const {
    const TensorMap tensors = open_checkpoint(folder);
    std::set<std::string> used;
    Value result = build(Weights(tensors, used));
    report_leftovers(tensors, used, observer);
    return result;
  }
};

/// Modules may work on any of several named values; Pestle follows one.
void follow_names(const Config& config, Features& features) {
  const auto input = config.get<std::string>("module_input_name", "sentence_embedding");
  if (input != features.name) {
    config.reject("module_input_name",
                  fmt::format("is \"{}\", but the module before gives \"{}\"", input, features.name));
  }
  features.name = config.get<std::string>("module_output_name", input);
}

void apply_pooling(const Module& module, Features& features) {
  if (features.name != "token_embeddings" || features.value->shape.rows != ir::token_rows)
    fail("{}: Pooling needs token_embeddings, but follows {}", module.folder.string(), features.name);
  const Config config = module.config();
  features = {.value = pool(features.value, read_pooling_modes(config)),
              .name = "sentence_embedding",
              .pools_prefix = config.get<bool>("include_prompt", true)};
}

void apply_dense(const Module& module, Features& features) {
  const Config config = module.config();
  follow_names(config, features);
  const Value x = features.value;
  const std::int64_t outputs = config.size("out_features");
  if (config.size("in_features") != x->shape.columns)
    config.reject("in_features", fmt::format("must be {}, which the module before gives", x->shape.columns));
  features.value = module.with_weights([&](const Weights& w) {
    Value y = activate(read_torch_activation(config, "activation_function", Activation::tanh),
                       dense(x, w["linear"], outputs, config.get<bool>("bias", true)));
    if (!config.get<bool>("use_residual", false)) return y;
    return y + (outputs == x->shape.columns ? x : dense(x, w["residual"], outputs, no_bias));
  });
  features.normalized = false;
}

void apply_layer_norm(const Module& module, Features& features) {
  if (features.name != "sentence_embedding")
    fail("{}: LayerNorm needs sentence_embedding, but follows {}", module.folder.string(), features.name);
  features.value =
      module.with_weights([&](const Weights& w) { return layer_norm(features.value, w["norm"], 1e-5F); });
  features.normalized = false;
}

Value with_unit_length(const Value& x) {
  const Value least = ir::scalar(1e-12F);
  return x / (least + activate(Activation::relu, sqrt(row_sum(x * x)) - least));
}

void apply_normalize(const Module& module, Features& features) {
  // Earlier releases save nothing for it.
  const fs::path file = module.folder / "config.json";
  follow_names(Config::read_if_present(file), features);
  features.value = with_unit_length(features.value);
  features.normalized = true;
}

struct ModuleType {
  std::string_view name;
  void (*apply)(const Module&, Features&);
};

constexpr auto module_types = std::to_array<ModuleType>({
    {"Pooling", apply_pooling},
    {"Dense", apply_dense},
    {"LayerNorm", apply_layer_norm},
    {"Normalize", apply_normalize},
    {"Dropout", [](const Module&, Features&) {}},
});

const ModuleType& find_type(const ListedModule& module, const fs::path& folder) {
  const auto* type = std::ranges::find(module_types, module.type, &ModuleType::name);
  if (type != module_types.end()) return *type;
  fail(
      "{}: the module \"{}\" is not supported; a Transformer may be followed by Pooling, Dense, LayerNorm, "
      "Normalize and Dropout, or first by LogitScore",
      (folder / module_list_name).string(), module.type);
}

}  // namespace

void require_known_modules(std::span<const ListedModule> modules, const fs::path& folder) {
  if (modules.empty()) return;
  if (modules[0].type != "Transformer" || !modules[0].path.empty()) {
    fail("{}: the first module is \"{}\" in \"{}\"; it must be a Transformer in the model's own folder",
         (folder / module_list_name).string(), modules[0].type, modules[0].path);
  }
  for (const ListedModule& module : modules.subspan(1)) {
    if (module.type != "LogitScore") find_type(module, folder);
  }
}

Features apply_modules(Features features, std::span<const ListedModule> modules, const fs::path& folder,
                       const Observer& observer) {
  for (const ListedModule& module : modules)
    find_type(module, folder).apply({folder / module.path, observer}, features);
  return features;
}

Features pool_and_normalize(const Value& hidden, const Config& pooling) {
  return {with_unit_length(pool(hidden, read_pooling_modes(pooling))), "sentence_embedding", true};
}

Activation read_torch_activation(const Config& config, std::string_view key, Activation fallback) {
  const auto path = config.find<std::string>(key);
  if (!path) return fallback;
  const std::string name = path->starts_with("torch.") ? path->substr(path->rfind('.') + 1) : "";
  if (name == "Identity") return Activation::none;
  if (name == "Tanh") return Activation::tanh;
  if (name == "Sigmoid") return Activation::sigmoid;
  if (name == "ReLU") return Activation::relu;
  if (name == "GELU") return Activation::gelu;
  if (name == "SiLU") return Activation::silu;
  config.reject(
      key,
      fmt::format("is \"{}\"; supported are torch.nn's Identity, Tanh, Sigmoid, ReLU, GELU and SiLU", *path));
}

}  // namespace pestle::models
