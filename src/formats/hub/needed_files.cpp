#include "formats/hub/needed_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/adapter/adapter.hpp"
#include "formats/adapter/base_model.hpp"
#include "formats/adapter/settings.hpp"
#include "formats/module_list.hpp"
#include "formats/paths.hpp"
#include "formats/picture_settings.hpp"
#include "formats/tokenizer_files.hpp"
#include "formats/weight_files.hpp"

namespace pestle::hub {
namespace {

constexpr std::string_view model_config = "config.json";
constexpr std::string_view tokenizer_file = "tokenizer.json";
constexpr std::string_view tokenizer_config = "tokenizer_config.json";
constexpr std::string_view template_file = "chat_template.jinja";
// These stand in for tokenizer.json in older repositories.
constexpr std::string_view vocabulary_file = "vocab.json";
constexpr std::string_view merges_file = "merges.txt";
constexpr std::string_view word_pieces_file = "vocab.txt";

class NeededFiles {
 public:
  NeededFiles(Snapshot& snapshot, const FetchOptions& options) : files_(snapshot), options_(options) {}

  void take() {
    switch (options_.parts) {
      case ModelParts::everything: return take_model();
      case ModelParts::adapter: return take_adapter();
      case ModelParts::tokenizer: return take_tokenizer_alone();
      case ModelParts::weights:
        files_.take(model_config, Need::rare);
        if (const std::optional<std::string> weights = find_weights()) return take_weights(*weights);
        return lack_weights();
    }
  }

 private:
  void take_model() {
    const bool has_config = files_.take(model_config, Need::vital);
    if (has_config && options_.check_config)
      files_.check([&] { options_.check_config(Config::read(files_.folder() / model_config)); });
    const std::optional<std::string> weights = find_weights();
    const bool has_adapter = files_.take(adapter_config_name, Need::rare);
    const bool runs_on_base = has_adapter && !is_making_outline() && has_other_base();
    // Then its own weights are not fetched, so the cache may hold no trace of them.
    const bool has_weights =
        weights || (runs_on_base && !(files_.is_known(weights_name) && files_.is_known(shard_index_name)));
    if (has_adapter && !(has_config && has_weights)) {
      if (options_.update) return take_adapter();
      return files_.lack(has_config ? weights_name : model_config,
                         describe_lone_adapter(read(adapter_config_name)));
    }
    // Where there is no config.json, the kind of weights is usually the reason, and the better message.
    if (!has_weights) return lack_weights();
    if (weights && !has_config) return lack(model_config, *weights);

    const bool generates = take_modules();
    if (options_.check_model) files_.check([&] { options_.check_model(files_.folder()); });
    const Need for_replies = generates && !options_.outline ? Need::likely : Need::none;
    files_.take("generation_config.json", for_replies);
    take_processor_settings();
    take_tokenizer_settings(Need::vital, for_replies);
    if (!take_vocabulary(is_making_outline() && !has_adapter)) lack_vocabulary();
    if (has_adapter) take_adapter_weights();
    // An update checks whatever an earlier run has fetched.
    if (weights && (!runs_on_base || (options_.update && is_listed(files_.folder() / *weights))))
      take_weights(*weights);
  }

  bool is_making_outline() const { return options_.outline && files_.can_fetch(); }

  bool has_other_base() const {
    return files_.unless_damaged<bool>([&] { return adapter::other_base_of(files_.folder()).has_value(); });
  }

  /// Returns whether the model generates text, or needs its chat template as if it did.
  bool take_modules() {
    using Names = std::vector<std::string>;
    const auto need = files_.unless_damaged<Need>([&] {
      const Config config = read(model_config);
      if (!options_.is_encoder || !options_.is_encoder(config)) return Need::rare;
      // A classifier's result comes from its own head, so most have no modules.
      const auto has_head = [](const std::string& name) { return name.ends_with("Classification"); };
      return std::ranges::any_of(config.get<Names>("architectures", {}), has_head) ? Need::likely
                                                                                   : Need::vital;
    });
    if (!files_.take(module_list_name, need)) return need == Need::rare;
    // A tool that fetched the list has looked for these too, but keeps no record of a mirror's bare 404.
    for (const std::string& name :
         files_.unless_damaged<Names>([&] { return module_files(files_.folder()); }))
      files_.take(name, name.ends_with("Normalize/config.json") ? Need::rare : Need::likely);
    return files_.unless_damaged<bool>([&] {
      const Config settings = read_transformer_settings(files_.folder());
      return settings.get("modality_config", Config::empty()).has("message");
    });
  }

  /// For a model that takes pictures or sound. Text does without them.
  void take_processor_settings() {
    if (options_.outline) return;
    const Config config = read(model_config);
    if (!config.has("vision_config") && !config.has("num_mel_bins")) return;
    for (const std::string_view name : {preprocessor_config_name, processor_config_name})
      files_.take(name, Need::useful);
  }

  void take_adapter() {
    if (!files_.take(adapter_config_name, Need::vital)) return lack(adapter_config_name, "an adapter");
    // Trainers save the tokenizer and the template that they used beside the adapter.
    const bool has_settings =
        take_tokenizer_settings(options_.outline ? Need::none : Need::likely, Need::rare);
    if (!take_vocabulary() && has_settings && !files_.is_known(tokenizer_file)) lack_vocabulary();
    take_adapter_weights();
  }

  void take_adapter_weights() {
    files_.check([&] { adapter::require_plain_lora(Config::read(files_.folder() / adapter_config_name)); });
    if (!files_.take_weights(adapter_weights_name)) lack(adapter_weights_name, "an adapter");
  }

  void take_tokenizer_alone() {
    // A tokenizer with no template refuses to render a chat.
    take_tokenizer_settings(Need::vital, Need::useful);
    // As in transformers, the model's type can decide the tokenizer's class, even if one is named.
    files_.take(model_config, Need::useful);
    if (!take_vocabulary()) lack_vocabulary();
  }

  /// Returns whether there is a tokenizer_config.json.
  bool take_tokenizer_settings(Need for_settings, Need for_template) {
    const bool has_settings = files_.take(tokenizer_config, for_settings);
    // As in transformers, these count only beside settings of the older kind.
    for (const char* name : {"special_tokens_map.json", "added_tokens.json"})
      files_.take(name, Need::rare, [&] { return !read(tokenizer_config).has("added_tokens_decoder"); });

    const Need for_others = for_template == Need::none ? Need::none : Need::rare;
    const auto has_none_inline = [&] { return !read(tokenizer_config).has("chat_template"); };
    // The one that is chosen for tools is asked for by name, since a server may give no list.
    files_.take("additional_chat_templates/tool_use.jinja", for_others);
    for (const std::string& name : files_.listed_names()) {
      if (name.starts_with("additional_chat_templates/") && name.ends_with(".jinja"))
        files_.take(name, for_others);
    }
    // Few repositories have a template in both places, but then the file wins.
    const bool has_file =
        files_.take(template_file, for_others) || files_.take(template_file, for_template, has_none_inline);
    files_.take("chat_template.json", has_file ? Need::none : for_others, has_none_inline);
    return has_settings;
  }

  bool take_vocabulary(bool only_look = false) {
    const auto take = [&](std::string_view name) {
      return only_look ? files_.has(name) : files_.take(name, Need::rare);
    };
    if (take(tokenizer_file)) return true;
    if (files_.has(vocabulary_file) && files_.has(merges_file))
      return take(merges_file) && take(vocabulary_file);
    return std::ranges::any_of(sentence_piece_names, take) || take(word_pieces_file);
  }

  std::optional<std::string> find_weights() {
    auto named =
        files_.unless_damaged<std::optional<std::string>>([&] { return named_weights(read(model_config)); });
    if (named) return named;
    for (const std::string_view name : {weights_name, shard_index_name}) {
      if (files_.has(name)) return std::string(name);
    }
    return choose_weights(top_names());
  }

  std::vector<std::string> top_names() {
    std::vector<std::string> names = files_.all_names();
    std::erase_if(names, [](const std::string& name) { return name.find('/') != std::string::npos; });
    return names;
  }

  void take_weights(const std::string& weights) {
    const bool is_sharded = is_shard_index(weights);
    if (!(is_sharded ? files_.take(weights, Need::vital) : files_.take_weights(weights)))
      return lack(weights, "the model");
    if (!is_sharded) return;
    const auto index =
        files_.unless_damaged<ShardIndex>([&] { return read_shard_index(files_.folder() / weights); });
    // A missing shard should not come to light only after the others have been downloaded.
    for (const auto& [shard, tensors] : index.shards) {
      if (!files_.has(shard)) return lack(shard, weights);
    }
    for (const auto& [shard, tensors] : index.shards) files_.take_weights(shard);
  }

  Config read(std::string_view name) const {
    return files_
        .unless_damaged<std::optional<Config>>(
            [&] { return Config::read_if_present(files_.folder() / name); })
        .value_or(Config::empty());
  }

  void lack(std::string_view name, std::string_view needed_by) {
    files_.lack(name, fmt::format("has no {}, which {} needs", name, needed_by));
  }

  void lack_vocabulary() {
    files_.lack(tokenizer_file,
                fmt::format("has no tokenizer: neither {}, {}, {} with {}, nor {}", tokenizer_file,
                            sentence_piece_names.front(), vocabulary_file, merges_file, word_pieces_file));
  }

  void lack_weights() {
    std::vector<std::string> names = top_names();
    for (const char* name :
         {"pytorch_model.bin", "pytorch_model.bin.index.json", "consolidated.safetensors"}) {
      if (names.empty() && files_.has(name)) names.emplace_back(name);
    }
    files_.lack(weights_name, explain_lack_of_weights(names));
  }

  Snapshot& files_;
  const FetchOptions& options_;
};

}  // namespace

std::span<const std::string_view> likely_files(ModelParts parts) {
  static constexpr std::array for_adapter{adapter_config_name, adapter_weights_name};
  static constexpr std::array for_weights{weights_name, shard_index_name, model_config};
  static constexpr std::array for_tokenizer{tokenizer_file, tokenizer_config, vocabulary_file, model_config};
  static constexpr std::array for_model{model_config, adapter_config_name, tokenizer_file, vocabulary_file};
  if (parts == ModelParts::adapter) return for_adapter;
  if (parts == ModelParts::weights) return for_weights;
  return parts == ModelParts::tokenizer ? for_tokenizer : for_model;
}

void take_needed_files(Snapshot& snapshot, const FetchOptions& options) {
  NeededFiles(snapshot, options).take();
}

}  // namespace pestle::hub
