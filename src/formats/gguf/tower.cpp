#include "formats/gguf/tower.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/gguf/checkpoint_tensors.hpp"

namespace pestle::gguf {
namespace {

constexpr auto siglip_tower_names = std::to_array<Renaming>({
    {"v.patch_embd", "vision_model.embeddings.patch_embedding"},
    {"v.position_embd", "vision_model.embeddings.position_embedding"},
    {"v.post_ln", "vision_model.post_layernorm"},
    {"v.blk.*.ln1", "vision_model.encoder.layers.*.layer_norm1"},
    {"v.blk.*.ln2", "vision_model.encoder.layers.*.layer_norm2"},
    {"v.blk.*.attn_q", "vision_model.encoder.layers.*.self_attn.q_proj"},
    {"v.blk.*.attn_k", "vision_model.encoder.layers.*.self_attn.k_proj"},
    {"v.blk.*.attn_v", "vision_model.encoder.layers.*.self_attn.v_proj"},
    {"v.blk.*.attn_out", "vision_model.encoder.layers.*.self_attn.out_proj"},
    {"v.blk.*.ffn_up", "vision_model.encoder.layers.*.mlp.fc1"},
    {"v.blk.*.ffn_down", "vision_model.encoder.layers.*.mlp.fc2"},
    {"mm.model.fc", "connector.modality_projection.proj"},
    {"mm.soft_emb_norm", "multi_modal_projector.mm_soft_emb_norm"},
    {"mm.input_projection.weight", "multi_modal_projector.mm_input_projection_weight"},
});

constexpr auto qwen_tower_names = std::to_array<Renaming>({
    {"v.patch_embd", "patch_embed.proj"},
    {"v.position_embd", "pos_embed"},
    {"v.blk.*.ln1", "blocks.*.norm1"},
    {"v.blk.*.ln2", "blocks.*.norm2"},
    {"v.blk.*.attn_qkv", "blocks.*.attn.qkv"},
    {"v.blk.*.attn_out", "blocks.*.attn.proj"},
    {"v.blk.*.ffn_up", "blocks.*.mlp.linear_fc1"},
    {"v.blk.*.ffn_down", "blocks.*.mlp.linear_fc2"},
    {"v.post_ln", "merger.norm"},
    {"v.deepstack.*.norm", "deepstack_merger_list.*.norm"},
    {"v.deepstack.*.fc1", "deepstack_merger_list.*.linear_fc1"},
    {"v.deepstack.*.fc2", "deepstack_merger_list.*.linear_fc2"},
    {"mm.0", "visual.merger.linear_fc1"},
    {"mm.2", "visual.merger.linear_fc2"},
});

constexpr auto gemma4_tower_names = std::to_array<Renaming>({
    {"v.patch_embd", "patch_embedder.input_proj"},
    {"v.position_embd.weight", "patch_embedder.position_embedding_table"},
    {"v.blk.*.ln1", "encoder.layers.*.input_layernorm"},
    {"v.blk.*.attn_post_norm", "encoder.layers.*.post_attention_layernorm"},
    {"v.blk.*.ln2", "encoder.layers.*.pre_feedforward_layernorm"},
    {"v.blk.*.ffn_post_norm", "encoder.layers.*.post_feedforward_layernorm"},
    {"v.blk.*.attn_q_norm", "encoder.layers.*.self_attn.q_norm"},
    {"v.blk.*.attn_k_norm", "encoder.layers.*.self_attn.k_norm"},
    {"v.blk.*.attn_q", "encoder.layers.*.self_attn.q_proj"},
    {"v.blk.*.attn_k", "encoder.layers.*.self_attn.k_proj"},
    {"v.blk.*.attn_v", "encoder.layers.*.self_attn.v_proj"},
    {"v.blk.*.attn_out", "encoder.layers.*.self_attn.o_proj"},
    {"v.blk.*.ffn_gate", "encoder.layers.*.mlp.gate_proj"},
    {"v.blk.*.ffn_up", "encoder.layers.*.mlp.up_proj"},
    {"v.blk.*.ffn_down", "encoder.layers.*.mlp.down_proj"},
    {"v.std_bias", "std_bias"},
    {"v.std_scale", "std_scale"},
    {"mm.input_projection", "embed_vision.embedding_projection"},
});

/// Its configs are filled in as the checkpoint had them, and its tensors keep GGUF's names.
struct TowerFile {
  explicit TowerFile(const std::filesystem::path& path);

  std::int64_t size(std::string_view key, std::optional<std::int64_t> fallback = std::nullopt) const {
    return header.metadata().size(fmt::format("clip.vision.{}", key), fallback);
  }

  StoredTensor& tensor(const std::string& name, std::size_t rank) {
    const auto found = tensors.find(name);
    if (found == tensors.end() || found->second.shape.size() != rank)
      fail("{}: the tower needs a tensor \"{}\" of {} dimensions", header.file()->path().string(), name,
           rank);
    return found->second;
  }

  std::vector<float> floats(const std::string& name, std::size_t rank) {
    const StoredTensor& stored = tensor(name, rank);
    if (stored.coded) fail("{}: tensor \"{}\" must not be quantized", header.file()->path().string(), name);
    const auto count = static_cast<std::int64_t>(stored.bytes.size() / size_of(stored.type.value()));
    const MatrixView view{stored.type.value(), stored.bytes.data(), 1, count, count};
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < count; ++i) values[i] = view.at(0, i);
    return values;
  }

  void replace(const std::string& name, std::vector<std::int64_t> shape, std::vector<float> values) {
    StoredTensor& stored = tensors.at(name);
    stored.type = DType::f32;
    stored.shape = std::move(shape);
    stored.values = std::make_shared<const std::vector<float>>(std::move(values));
  }

  Header header;
  TensorMap tensors;
  Json model;
  Json vision;
  Json images;
};

constexpr const char* patch_filters = "v.patch_embd.weight";

void restore_siglip(TowerFile& file) {
  file.vision["layer_norm_eps"] =
      file.header.metadata().get("clip.vision.attention.layer_norm_epsilon", 1e-6);
  // Converters before May 2025 named these two the other way round.
  if (file.tensor("v.blk.0.ffn_up.weight", 2).shape[1] == file.size("embedding_length")) return;
  for (std::int64_t layer = 0; layer < file.size("block_count"); ++layer) {
    for (const auto& [ending, rank] : {std::pair{"weight", 2}, {"bias", 1}}) {
      std::swap(file.tensor(fmt::format("v.blk.{}.ffn_up.{}", layer, ending), rank),
                file.tensor(fmt::format("v.blk.{}.ffn_down.{}", layer, ending), rank));
    }
  }
}

void restore_idefics3_tower(TowerFile& file) {
  restore_siglip(file);
  const std::int64_t side = file.size("image_size");
  file.model["scale_factor"] = file.size("projector.scale_factor", 2);
  file.images["max_image_size"]["longest_edge"] = side;
  file.images["size"]["longest_edge"] = file.size("preproc_image_size", 4 * side);
}

void restore_gemma3_tower(TowerFile& file) {
  restore_siglip(file);
  const std::int64_t side = file.size("image_size");
  const std::int64_t across = side / file.size("patch_size") / file.size("projector.scale_factor", 4);
  file.model["mm_tokens_per_image"] = across * across;
  file.images["size"] = {{"width", side}, {"height", side}};
  const std::string norm = "mm.soft_emb_norm.weight";
  std::vector<float> scales = file.floats(norm, 1);
  for (float& scale : scales) scale -= 1;
  file.replace(norm, file.tensor(norm, 1).shape, std::move(scales));
}

void restore_gemma4_tower(TowerFile& file) {
  const std::int64_t head_size = file.tensor("v.blk.0.attn_q_norm.weight", 1).shape[0];
  const std::int64_t pooling = file.size("projector.scale_factor", 3);
  file.vision.update({{"head_dim", head_size},
                      {"num_key_value_heads", file.tensor("v.blk.0.attn_k.weight", 2).shape[0] / head_size},
                      {"position_embedding_size", file.tensor("v.position_embd.weight", 3).shape[1]},
                      {"pooling_kernel_size", pooling},
                      {"use_clipped_linears", file.tensors.contains("v.blk.0.attn_q.input_min")},
                      {"standardize", file.tensors.contains("v.std_bias")}});
  file.images["pooling_kernel_size"] = pooling;
  // The converter has made a convolution of it, with the channels first.
  const std::vector<float> filters = file.floats(patch_filters, 4);
  const std::vector<std::int64_t> shape = file.tensor(patch_filters, 4).shape;
  const std::int64_t pixels = shape[2] * shape[3];
  const std::int64_t row = shape[1] * pixels;
  std::vector<float> values(filters.size());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = filters[i / row * row + i % shape[1] * pixels + i % row / shape[1]];
  file.replace(patch_filters, {shape[0], row}, std::move(values));
}

void restore_qwen_tower(TowerFile& file) {
  std::vector<std::int64_t> tapped;
  const auto flags = file.header.numbers("clip.vision.is_deepstack_layers");
  for (std::int64_t layer = 0; layer < std::ssize(flags); ++layer) {
    if (flags[layer] != 0) tapped.push_back(layer);
  }
  const std::int64_t merging = file.size("spatial_merge_size", 2);
  file.vision.update({{"depth", file.size("block_count")},
                      {"num_heads", file.size("attention.head_count")},
                      {"out_hidden_size", file.size("projection_dim")},
                      {"num_position_embeddings", file.tensor("v.position_embd.weight", 2).shape[0]},
                      {"spatial_merge_size", merging},
                      {"deepstack_visual_indexes", tapped}});
  file.images.update({{"merge_size", merging},
                      {"min_pixels", file.size("image_min_pixels", 256 * 256)},
                      {"max_pixels", file.size("image_max_pixels", 4096 * 4096)}});
  // The converter has split the filters into their two frames.
  const std::string second = std::string(patch_filters) + ".1";
  const std::vector<std::int64_t> shape = file.tensor(patch_filters, 4).shape;
  if (file.tensor(second, 4).shape != shape)
    file.header.metadata().reject(second, "has another shape than the first");
  const std::array frames{file.floats(patch_filters, 4), file.floats(second, 4)};
  const std::int64_t pixels = shape[2] * shape[3];
  std::vector<float> values(2 * frames[0].size());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = frames[i / pixels % 2][i / pixels / 2 * pixels + i % pixels];
  file.replace(patch_filters, {shape[0], shape[1], 2, shape[2], shape[3]}, std::move(values));
  file.tensors.erase(second);
}

struct Projector {
  std::string_view name;
  std::string_view architecture;  ///< The language model's starts so.
  std::string_view model_type;
  std::string_view module;  ///< Of the tensors whose names start with `v.`.
  std::span<const Renaming> renamings;
  void (*restore)(TowerFile&);
};

constexpr auto projectors = std::to_array<Projector>({
    {"gemma3", "gemma3", "gemma3", "vision_tower.", siglip_tower_names, restore_gemma3_tower},
    {"gemma4v", "gemma4", "gemma4", "vision_tower.", gemma4_tower_names, restore_gemma4_tower},
    {"idefics3", "llama", "idefics3", "", siglip_tower_names, restore_idefics3_tower},
    {"qwen3vl_merger", "qwen35", "qwen3_vl", "visual.", qwen_tower_names, restore_qwen_tower},
    {"qwen3vl_merger", "qwen3vl", "qwen3_vl", "visual.", qwen_tower_names, restore_qwen_tower},
});

/// A file that also has a tower for sound uses the first key.
std::string projector_name(const Config& tower) {
  return tower.get("clip.vision.projector_type", tower.get<std::string>("clip.projector_type", ""));
}

const Projector& find_projector(const Config& tower) {
  const Projector* const found = std::ranges::find(projectors, projector_name(tower), &Projector::name);
  if (found == projectors.end()) tower.reject("clip.projector_type", "is none that Pestle has");
  return *found;
}

TowerFile::TowerFile(const std::filesystem::path& path) : header(path) {
  const Config& metadata = header.metadata();
  const Projector& projector = find_projector(metadata);
  for (const auto& [name, stored] : read_shards(header)) {
    const bool is_for_sound = name.starts_with("a.") || name.starts_with("mm.a.");
    if (!is_for_sound) tensors.emplace(name, as_stored(stored, false));
  }
  if (metadata.get("clip.use_silu", false)) vision["hidden_act"] = "silu";
  vision["hidden_size"] = size("embedding_length");
  vision["num_hidden_layers"] = size("block_count");
  vision["num_attention_heads"] = size("attention.head_count");
  vision["image_size"] = size("image_size");
  vision["patch_size"] = images["patch_size"] = size("patch_size");
  images["image_mean"] = metadata.get<std::vector<double>>("clip.vision.image_mean");
  images["image_std"] = metadata.get<std::vector<double>>("clip.vision.image_std");
  projector.restore(*this);
  // Some files state another size than their tensors have.
  vision["intermediate_size"] = tensor("v.blk.0.ffn_up.weight", 2).shape[0];
  model["model_type"] = projector.model_type;
  model["vision_config"] = vision;
  model["text_config"]["hidden_size"] = size("projection_dim");
}

std::string checkpoint_name(const TowerFile& file, std::string name) {
  const Projector& projector = find_projector(file.header.metadata());
  const std::string stored_name = name;
  std::int64_t layer = 0;
  if (name.starts_with("v.blk.") || name.starts_with("v.deepstack.")) {
    const std::size_t first = name.find('.', 2) + 1;
    const char* const end = std::from_chars(&name[first], name.data() + name.size(), layer).ptr;
    name.replace(first, end - &name[first], "*");
  }
  if (name.starts_with("v.deepstack.")) {
    const auto tapped = file.vision.value("deepstack_visual_indexes", std::vector<std::int64_t>());
    layer = std::ranges::find(tapped, layer) - tapped.begin();
  }
  for (const auto& [stored, module] : projector.renamings) {
    if (name != stored && !name.starts_with(std::string(stored) + '.')) continue;
    const std::string_view ending = std::string_view(name).substr(stored.size());
    // Gemma 4 wraps each layer's products, to clip them.
    const bool is_wrapped = projector.model_type == "gemma4" && name.starts_with("v.blk.") &&
                            module.ends_with("_proj") && ending == ".weight";
    return with_number(fmt::format("{}{}{}{}", name.starts_with("v.") ? projector.module : "", module,
                                   is_wrapped ? ".linear" : "", ending),
                       layer);
  }
  fail("{}: tensor \"{}\" is not one that Pestle's {} tower has", file.header.file()->path().string(),
       stored_name, projector.name);
}

}  // namespace

bool takes_tower(const Config& model) {
  const auto architecture = model.get<std::string>("general.architecture", "");
  return std::ranges::any_of(
      projectors, [&](const Projector& each) { return architecture.starts_with(each.architecture); });
}

bool tower_suits(const Config& tower, const Config& model) {
  const auto architecture = model.get<std::string>("general.architecture");
  const auto joins_them = [&](const Projector& each) {
    return each.name == projector_name(tower) && architecture.starts_with(each.architecture);
  };
  const std::int64_t tapped =
      std::ranges::count(tower.get<std::vector<std::int64_t>>("clip.vision.is_deepstack_layers", {}), 1);
  return std::ranges::any_of(projectors, joins_them) &&
         tower.size("clip.vision.projection_dim") == model.size(architecture + ".embedding_length") &&
         tapped == model.get<std::int64_t>(architecture + ".n_deepstack_layers", 0);
}

PictureSettings read_tower_settings(const std::filesystem::path& file) {
  const TowerFile tower(file);
  return {Config::parse(tower.model.dump(), file), Config::empty(), Config::parse(tower.images.dump(), file)};
}

TensorMap read_tower_tensors(const std::filesystem::path& file) {
  const TowerFile tower(file);
  TensorMap tensors;
  for (const auto& [name, tensor] : tower.tensors) tensors.emplace(checkpoint_name(tower, name), tensor);
  return tensors;
}

}  // namespace pestle::gguf
