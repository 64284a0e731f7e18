#include "formats/adapter/adapter.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "formats/adapter/base_model.hpp"
#include "formats/adapter/contents.hpp"
#include "formats/adapter/names.hpp"
#include "formats/model_folder.hpp"
#include "formats/paths.hpp"
#include "formats/tokenizer_files.hpp"

namespace pestle {
namespace adapter {
namespace {

namespace fs = std::filesystem;
using Shape = std::vector<std::int64_t>;

/// GPT-2's layers store inputs x outputs. As in PEFT, the layer's kind overrules `fan_in_fan_out`.
bool is_conv1d(std::string_view module) {
  return has_ending(module, "c_attn") || has_ending(module, "c_fc") || has_ending(module, "c_proj");
}

/// Which of these a config targets depends on the version of transformers that it was written for.
bool is_in_mixture(std::string_view module) {
  return module.find(".experts.") != std::string_view::npos || has_ending(module, "gate");
}

bool changes_tables(const Contents& contents) {
  const auto has_table = [](const auto& by_name) {
    return std::ranges::any_of(by_name, [](const auto& entry) { return is_token_table(entry.first); });
  };
  return has_table(contents.factors) || has_table(contents.originals) || has_table(contents.copies);
}

class Merger {
 public:
  Merger(TensorIndex index, const Settings& settings, const fs::path& file)
      : index_(std::move(index)), settings_(settings), origin_(file.string()) {}

  void apply(const Contents& contents) {
    for (const auto& [name, tensor] : contents.originals) replace(name, tensor, true);
    for (const auto& [name, tensor] : contents.copies) replace(name, tensor, settings_.keeps_tables_tied());
    require_one_vocabulary();
    for (const auto& [nested, factors] : contents.factors) {
      const std::string module = without(nested, ".base_layer");
      if (index_.is_idle(module)) continue;
      has_ending(module, "experts") ? update_experts(module, factors) : update_module(module, factors);
    }
    if (!changed_) fail("{}: has nothing that changes this model", origin_);
    require_every_target();
    if (settings_.keeps_tables_tied()) share_update_of_tables();
  }

  bool has_added_tokens() const { return has_added_tokens_; }

 private:
  StoredTensor& target(const std::string& name) {
    StoredTensor* tensor = index_.find(name);
    if (tensor == nullptr) fail("{}: is for another model: this one has no tensor \"{}\"", origin_, name);
    changed_ = true;
    return *tensor;
  }

  void require_shape(const std::string& name, const Shape& adapted, const Shape& own) const {
    if (adapted == own) return;
    fail("{}: is for another model: it takes \"{}\" to have shape {}, but this model's has {}", origin_, name,
         adapted, own);
  }

  void require_rank(const std::string& name, const Factors& factors, std::int64_t experts) const {
    const std::int64_t rank = settings_.rank(name);
    if (factors.a->shape[0] == rank * experts && factors.b->shape[1] == rank * experts) return;
    fail("{}: the factors of \"{}\" have shapes {} and {}, but \"r\" and \"rank_pattern\" call for rank {}{}",
         origin_, name, factors.a->shape, factors.b->shape, rank,
         experts > 1 ? fmt::format(" for each of this model's {} experts", experts) : "");
  }

  void replace(const std::string& name, const StoredTensor& trained, bool with_tied) {
    if (index_.is_idle(name)) return;
    StoredTensor& tensor = target(name);
    const bool is_resizable = has_row_for_each_token(name) && trained.shape.size() == 2 &&
                              tensor.shape.size() == 2 && trained.shape[0] > 0;
    require_shape(name, trained.shape,
                  is_resizable ? Shape{trained.shape[0], tensor.shape[1]} : tensor.shape);
    has_added_tokens_ = has_added_tokens_ || (is_resizable && trained.shape[0] > tensor.shape[0]);
    const bool is_resized = tensor.is_resized || trained.shape != tensor.shape;
    tensor = trained;
    tensor.is_resized = is_resized;
    if (StoredTensor* tied = index_.tied_to(tensor); tied != nullptr && with_tied) *tied = tensor;
  }

  /// Rows that were added before training started as noise, so nothing can stand in for a table not saved.
  void require_one_vocabulary() const {
    const auto& all = index_.all();
    const auto resized =
        std::ranges::find_if(all, [](const auto& entry) { return entry.second->is_resized; });
    if (resized == all.end()) return;
    for (const auto& [name, table] : all) {
      if (!has_row_for_each_token(name) || table->shape == resized->second->shape) continue;
      fail(
          "{}: resizes \"{}\" to {}, but \"{}\" has shape {}; have PEFT save both "
          "(save_embedding_layers=True)",
          origin_, resized->first, resized->second->shape, name, table->shape);
    }
  }

  void attach(const std::string& name, const LowRankUpdate& update, bool is_vector = false) {
    StoredTensor& tensor = target(name);
    require_shape(name,
                  is_vector ? Shape{update.right.columns} : Shape{update.left.rows, update.right.columns},
                  tensor.shape);
    if (tensor.update) fail("{}: has two pairs of factors for \"{}\"", origin_, name);
    tensor.update = std::make_shared<const LowRankUpdate>(update);
  }

  void update_module(const std::string& module, const Factors& factors) {
    const std::string weight = module + ".weight";
    const bool as_parameter = settings_.targets_parameter(weight);
    const std::string& key = as_parameter ? weight : module;
    require_rank(key, factors, 1);
    const LowRankUpdate update{view_of(*factors.b), view_of(*factors.a),
                               static_cast<float>(settings_.scale(key)), factors.a->file};
    attach(weight, factors.is_embedding || is_conv1d(module) ? update.transposed() : update);
    if (factors.bias) update_bias(module, *factors.bias, update);

    const bool in_layer = layer_of(bare_name(module)).has_value();
    if (in_layer) wrappers_ = module.substr(0, module.size() - bare_name(module).size());
    const bool implied =
        as_parameter || is_in_mixture(module) || (!in_layer && settings_.keeps_tables_tied());
    if (!implied && !settings_.targets_module(module).value_or(true))
      fail("{}: has factors for \"{}\", which {} does not target", origin_, module, adapter_config_name);
  }

  void update_bias(const std::string& module, const StoredTensor& bias, const LowRankUpdate& of_weight) {
    if (index_.find(module + ".bias") == nullptr)
      fail("{}: \"lora_bias\" cannot be merged into \"{}\", which has no bias", origin_, module);
    require_shape(module + ".bias", bias.shape, {of_weight.left.rows});
    static constexpr float one = 1;
    const MatrixView unit{DType::f32, reinterpret_cast<const std::byte*>(&one), 1, 1, 1};
    attach(module + ".bias", {unit, view_of(bias), of_weight.scale, bias.file}, true);
  }

  /// One pair of factors for all the experts' `gate_up_proj` or `down_proj`; only its shape says which.
  void update_experts(const std::string& module, const Factors& factors) {
    if (index_.find(module + ".down_proj_bias") != nullptr)
      fail("{}: has factors for \"{}\", and gpt-oss's experts take none; merge the adapter first", origin_,
           module);
    const auto name_of = [&](std::int64_t expert, std::string_view projection) {
      return fmt::format("{}.{}.{}.weight", module, expert, projection);
    };
    const Shape shape{factors.b->shape[0], factors.a->shape[1]};
    const bool is_down = target(name_of(0, "down_proj")).shape == shape;
    std::int64_t experts = 1;
    while (index_.find(name_of(experts, "down_proj")) != nullptr) ++experts;
    const std::string key = module + (is_down ? ".down_proj" : ".gate_up_proj");
    if (Shape both = target(name_of(0, "up_proj")).shape; !is_down && !both.empty()) {
      both[0] *= 2;
      require_shape(key, shape, both);
    }
    require_rank(key, factors, experts);

    // A has one expert's rows after another's, but B has their columns interleaved.
    const MatrixView a = view_of(*factors.a);
    const MatrixView b = view_of(*factors.b);
    const std::int64_t rank = a.rows / experts;
    const std::int64_t rows = is_down ? b.rows : b.rows / 2;
    const auto scale = static_cast<float>(settings_.scale(key));
    for (std::int64_t expert = 0; expert < experts; ++expert) {
      const auto from_row = [&](std::int64_t first) {
        return LowRankUpdate{{b.type, b.address(first, expert), rows, rank, b.row_stride, experts},
                             {a.type, a.address(expert * rank, 0), rank, a.columns, a.row_stride},
                             scale,
                             factors.a->file};
      };
      attach(name_of(expert, is_down ? "down_proj" : "gate_proj"), from_row(0));
      if (!is_down) attach(name_of(expert, "up_proj"), from_row(rows));
    }
  }

  /// An adapter for a model with fewer layers fits every shape.
  void require_every_target() const {
    constexpr std::string_view ending = ".weight";
    if (!wrappers_) return;
    for (const auto& [name, tensor] : index_.all()) {
      if (tensor->update || tensor->shape.size() != 2 || !name.ends_with(ending) || !layer_of(name)) continue;
      const std::string module = *wrappers_ + name.substr(0, name.size() - ending.size());
      if (is_in_mixture(module) || index_.is_idle(module) ||
          !settings_.targets_module(module).value_or(false))
        continue;
      fail("{}: is for another model, or incomplete: it has no factors for \"{}\", which {} targets", origin_,
           module, adapter_config_name);
    }
  }

  void share_update_of_tables() {
    for (const auto& [name, tensor] : index_.all()) {
      StoredTensor* tied = index_.tied_to(*tensor);
      if (tied != nullptr && !tied->update) tied->update = tensor->update;
    }
  }

  TensorIndex index_;
  const Settings& settings_;
  std::string origin_;
  bool changed_ = false;
  bool has_added_tokens_ = false;
  /// What the adapter's names have before the bare name of a layer.
  std::optional<std::string> wrappers_;
};

fs::path find_weights(const fs::path& folder) {
  if (is_listed(folder / adapter_weights_name)) return folder / adapter_weights_name;
  if (!is_listed(folder / "adapter_model.bin")) fail("{}: has no {}", folder.string(), adapter_weights_name);
  fail("{}: has only adapter_model.bin, a pickle, which Pestle never opens; have PEFT save it again as {}",
       folder.string(), adapter_weights_name);
}

}  // namespace
}  // namespace adapter

std::filesystem::path find_adapter(const std::filesystem::path& model, std::string_view adapter,
                                   const Observer& observer) {
  if (adapter.empty()) return is_listed(model / adapter_config_name) ? model : std::filesystem::path();
  std::filesystem::path folder = find_model_folder(adapter, {.parts = ModelParts::adapter}, observer);
  if (!is_listed(folder / adapter_config_name))
    fail("{}: has no {}, so it is not a PEFT adapter", folder.string(), adapter_config_name);
  return folder;
}

TensorMap open_adapted_checkpoint(const std::filesystem::path& model, std::string_view adapter,
                                  const Observer& observer) {
  const std::filesystem::path folder = find_adapter(model, adapter, observer);
  if (folder.empty()) return open_checkpoint(model);
  const adapter::Settings settings(folder / adapter_config_name, observer);
  const std::filesystem::path file = adapter::find_weights(folder);
  const adapter::Contents contents = adapter::read_contents(file, settings);
  TensorMap tensors = open_checkpoint(adapter.empty() ? adapter::find_base_weights(model, false, observer)
                                                      : adapter::find_own_weights(model, observer));
  adapter::Merger merger({tensors, adapter::changes_tables(contents)}, settings, file);
  merger.apply(contents);
  if (merger.has_added_tokens() && !has_tokenizer(folder)) {
    fail(
        "{}: the adapter has more tokens than the model, and no tokenizer that says what they are; save the "
        "one "
        "that it was trained with in its folder",
        folder.string());
  }
  adapter::warn_of_another_base(folder, model, observer);
  return tensors;
}

std::string describe_lone_adapter(const Config& adapter_config) {
  const std::string base = adapter::base_model_of(adapter_config);
  return fmt::format("this is an adapter; name the model that it was trained on{}, and give this to --lora",
                     base.empty() ? "" : fmt::format(" ({})", base));
}

}  // namespace pestle
