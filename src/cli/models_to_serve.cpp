#include "cli/models_to_serve.hpp"

#include <algorithm>
#include <iterator>
#include <string_view>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/serve_config.hpp"
#include "server/log.hpp"

namespace pestle::cli {
namespace {

std::vector<ModelToServe> models_in_arguments(const ServeCommand& command) {
  const std::vector<std::string>& names = command.names.empty() ? command.models : command.names;
  if (names.size() != command.models.size()) {
    reject_argument("give --served-model-name once for each model or not at all, not {} for {}", names.size(),
                    command.models.size());
  }
  std::vector<ModelToServe> models(names.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    models[i] = {.source = command.models[i], .name = names[i], .flags = command.for_each_model()};
  return models;
}

void check_names(const std::vector<ModelToServe>& models) {
  std::set<std::string> taken;
  for (const ModelToServe& model : models) {
    const auto take = [&](const std::string& name) {
      const bool is_argument = model.place.empty();
      if (name.empty() || utf8::find_invalid(name) != std::string::npos)
        reject_argument("a model needs a name, in UTF-8{}",
                        is_argument ? "; --served-model-name gives it one" : "");
      if (!taken.insert(name).second)
        reject_argument("two models are named \"{}\"{}", name,
                        is_argument ? "; --served-model-name can tell them apart" : "");
    };
    blaming_place(model.place, [&] {
      take(model.name);
      std::ranges::for_each(model.aliases, take);
    });
  }
}

/// Refuses the flags that would do nothing, or could not work, for the way that the models are loaded.
void check_ways_of_loading(const ServeCommand& command) {
  constexpr std::string_view swapping = R"(--on-demand or load = "request")";
  for (const ModelToServe& model : command.served) {
    blaming_place(model.place, [&] {
      if (model.is_pinned && model.own_flags.contains("unload-after"))
        reject_argument(R"(unload-after is for a model with load = "request"; this one stays loaded)");
      if (command.load.parallel && model.own_flags.contains("prefix-cache"))
        reject_argument("prefix-cache cannot be used with --parallel");
    });
  }
  if (swaps_models(command)) {
    if (command.load.parallel)
      reject_argument("--parallel splits models that stay loaded, so it cannot go with {}", swapping);
  } else if (command.unload_after) {
    reject_argument("--unload-after needs {}; these models stay loaded", swapping);
  } else if (command.model_memory) {
    reject_argument("--model-memory needs {}; for models that stay loaded, use --kv-memory", swapping);
  }
}

/// A server-wide bound is also for the folders that only some models have, and then the others go without.
void confine_prefix_cache_size(ServeCommand& command) {
  const auto has_folder = [](const ModelToServe& model) { return model.own_flags.contains("prefix-cache"); };
  if (!command.load.prefix_cache.empty() || std::ranges::none_of(command.served, has_folder)) return;
  command.load.prefix_cache_size.reset();
  for (ModelToServe& model : command.served) {
    if (!has_folder(model) && !model.own_flags.contains("prefix-cache-size"))
      model.flags.load.prefix_cache_size.reset();
  }
}

}  // namespace

ServingFlags ServingFlags::for_each_model() const {
  ServingFlags flags = *this;
  flags.load.lora.clear();
  return flags;
}

void ModelToServe::fit_flags_to_kind(bool is_beside_decoder) {
  if (!is_encoder(kind)) return;
  for (const char* flag :
       {"draft", "chat-template", "think", "kv-memory", "prefix-cache", "prefix-cache-size"}) {
    if (own_flags.contains(flag)) reject_argument("{} needs a model that generates text", flag);
  }
  ModelFlags& load = flags.load;
  load.draft = "none";
  load.chat_template.clear();
  load.prefix_cache.clear();
  load.prefix_cache_size.reset();
  if (!is_beside_decoder) return;
  // There --context is meant for the decoder, and is seldom within an encoder's reach.
  if (!own_flags.contains("context")) load.context.reset();
  // So is --quant q4, which would change an encoder's nearest neighbours to save little memory.
  if (!own_flags.contains("quant") && load.quant == "q4") {
    load.quant = "q8";
    server::log_info("--quant q4 is for the models that generate text; an encoder beside them takes q8");
  }
}

void list_models_to_serve(ServeCommand& command, const FlagNames& given) {
  std::vector<ModelToServe> in_file;
  if (!command.config_file.empty()) in_file = read_serve_config(command, given);
  std::vector<ModelToServe>& models = command.served = models_in_arguments(command);
  std::ranges::move(in_file, std::back_inserter(models));
  if (models.empty() && !command.on_demand) {
    if (command.config_file.empty())
      reject_argument(
          "MODEL is required, unless --config or --on-demand is given; see 'pestle serve --help'");
    reject_argument("{}: names no model; add a table such as [models.NAME], or on-demand = true",
                    command.config_file.string());
  }
  check_names(models);
  if (!command.load.lora.empty()) {
    if (models.empty()) reject_argument("--lora fits one model; name that model too");
    if (!models.front().own_flags.contains("lora")) models.front().flags.load.lora = command.load.lora;
  }
  check_ways_of_loading(command);
  confine_prefix_cache_size(command);
}

bool swaps_models(const ServeCommand& command) {
  return command.on_demand || !std::ranges::all_of(command.served, &ModelToServe::is_pinned);
}

void blaming_place(const std::string& place, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (place.empty()) throw;
    throw Error(fmt::format("{}: {}", place, error.what()), error.kind());
  }
}

}  // namespace pestle::cli
