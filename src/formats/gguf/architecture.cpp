#include "formats/gguf/architecture.hpp"

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "formats/gguf/description.hpp"

namespace pestle::gguf {
namespace {

using Integers = std::vector<std::int64_t>;

/// Those that have `tensor` are of that type, and the others attend to the whole text.
Json layer_types_by(const Description& model, std::string_view tensor, const char* type) {
  Json types = Json::array();
  for (int layer = 0; layer < model.layers(); ++layer)
    types.push_back(model.has_in_layer(layer, tensor) ? type : "full_attention");
  return types;
}

/// The pattern is a flag for each layer, or how many layers there are to each global one.
void add_local_layers(const Description& model, Json& config) {
  config["rope_parameters"] = {
      {"full_attention", model.rope()},
      {"sliding_attention", {{"rope_theta", model.find<double>("rope.freq_base_swa").value_or(10000)}}}};
  if (model.find<std::int64_t>("attention.sliding_window").value_or(0) == 0) return;
  config["sliding_window"] = model.size("attention.sliding_window");
  const Integers pattern = model.find<Integers>("attention.sliding_window_pattern").value_or(Integers{6});
  const bool is_list = std::ssize(pattern) == model.layers();
  const std::int64_t period = is_list ? 1 : model.size("attention.sliding_window_pattern", 6);
  for (int layer = 0; layer < model.layers(); ++layer) {
    if (is_list ? pattern[layer] != 0 : (layer + 1) % period != 0)
      config["layer_types"][layer] = "sliding_attention";
  }
}

void copy_logit_cap(const Description& model, Json& config) {
  if (const double cap = model.find<double>("final_logit_softcapping").value_or(0); cap != 0)
    config["final_logit_softcapping"] = cap;
}

void configure_nothing(const Description& /*model*/, Json& /*config*/) {}

void configure_llama(const Description& model, Json& config) {
  if (config["num_experts"] != 0)
    model.metadata().reject(model.key("expert_count"), "is not 0, and Mixtral is not a supported family");
}

void configure_smollm3(const Description& model, Json& config) {
  model.copy<Integers>("attention.rope_pattern", config, "no_rope_layers");
}

void configure_qwen3_moe(const Description& model, Json& config) {
  config["norm_topk_prob"] = model.find<bool>("expert_weights_norm").value_or(true);
}

void configure_granite(const Description& model, Json& config) {
  config["attention_multiplier"] = 1 / std::sqrt(model.head_size());
  model.copy<double>("attention.scale", config, "attention_multiplier");
  model.copy<double>("embedding_scale", config, "embedding_multiplier");
  model.copy<double>("residual_scale", config, "residual_multiplier");
  model.copy<double>("logit_scale", config, "logits_scaling");
  // The converter lends this key that meaning.
  const bool has_rope = model.find<bool>("rope.scaling.finetuned").value_or(true);
  config["position_embedding_type"] = has_rope ? "rope" : "nope";
  if (!has_rope && config["model_type"] == "granite")
    model.metadata().reject(model.key("rope.scaling.finetuned"), "is false, but this family always has RoPE");
}

void configure_granite_hybrid(const Description& model, Json& config) {
  configure_granite(model, config);
  config["layer_types"] = layer_types_by(model, "ssm_in.weight", "linear_attention");
  config["num_local_experts"] = config["num_experts"];
  config["shared_intermediate_size"] =
      model.rows_in_layers("ffn_up.weight") + model.rows_in_layers("ffn_up_shexp.weight");
  config["intermediate_size"] = config.value("moe_intermediate_size", std::int64_t{1});
  if (model.rows_in_layers("ssm_in.weight") == 0) return;
  config.update({{"mamba_expand", model.size("ssm.inner_size") / model.width()},
                 {"mamba_n_heads", model.size("ssm.time_step_rank")},
                 {"mamba_n_groups", model.size("ssm.group_count")},
                 {"mamba_d_state", model.size("ssm.state_size")},
                 {"mamba_d_conv", model.size("ssm.conv_kernel")},
                 {"mamba_conv_bias", model.rows_in_layers("ssm_conv1d.bias") > 0},
                 {"mamba_proj_bias", model.rows_in_layers("ssm_in.bias") > 0}});
}

/// The file has a fourth section, which is empty.
void copy_rope_sections(const Description& model, Json& config) {
  auto sections = model.find<Integers>("rope.dimension_sections");
  if (!sections) return;
  sections->resize(3);
  config["rope_parameters"]["mrope_section"] = *sections;
}

void configure_qwen3_vl(const Description& model, Json& config) {
  copy_rope_sections(model, config);
  model.copy<std::int64_t>("n_deepstack_layers", config, "num_deepstack_layers");
}

void configure_qwen3_5(const Description& model, Json& config) {
  copy_rope_sections(model, config);
  const std::int64_t heads = model.size("ssm.time_step_rank");
  config.update({{"layer_types", layer_types_by(model, "ssm_out.weight", "linear_attention")},
                 {"linear_num_value_heads", heads},
                 {"linear_num_key_heads", model.size("ssm.group_count")},
                 {"linear_key_head_dim", model.size("ssm.state_size")},
                 {"linear_value_head_dim", model.size("ssm.inner_size") / heads},
                 {"linear_conv_kernel_dim", model.size("ssm.conv_kernel")},
                 {"shared_expert_intermediate_size", model.rows_in_layers("ffn_up_shexp.weight")}});
}

void configure_gemma3(const Description& model, Json& config) {
  // Other converters keep RoPE's settings elsewhere, or leave them out.
  if (!model.find<double>("rope.freq_base"))
    model.metadata().reject(model.key("rope.freq_base"), "is missing; use a file from llama.cpp's converter");
  config["layer_types"] = std::vector<std::string>(model.layers(), "full_attention");
  add_local_layers(model, config);
  // The file does not say. Of the published sizes, only the 27B model does not scale by the head's size.
  constexpr int layers_of_27b = 62;
  config["query_pre_attn_scalar"] =
      model.layers() == layers_of_27b ? model.width() / model.heads() : model.head_size();
  copy_logit_cap(model, config);
}

void configure_gemma4(const Description& model, Json& config) {
  config["layer_types"] = std::vector<std::string>(model.layers(), "full_attention");
  add_local_layers(model, config);
  const std::int64_t local_size = model.size("attention.key_length_swa");
  const Integers key_heads =
      model.find<Integers>("attention.head_count_kv").value_or(Integers{model.heads()});
  const auto rows_in = [&](int layer, const char* tensor) {
    return model.rows(fmt::format("blk.{}.{}.weight", layer, tensor));
  };
  config["attention_k_eq_v"] = false;
  for (int layer = 0; layer < model.layers(); ++layer) {
    const bool is_local = config["layer_types"][layer] == "sliding_attention";
    config["per_layer_config"][std::to_string(layer)] = {
        {"head_dim", is_local ? local_size : model.head_size()},
        {"num_key_value_heads",
         std::ssize(key_heads) == model.layers() ? key_heads[layer] : model.kv_heads()}};
    if (rows_in(layer, "attn_k") > 0 && rows_in(layer, "attn_v") == 0) config["attention_k_eq_v"] = true;
  }
  config.update({{"use_double_wide_mlp", rows_in(model.layers() - 1, "ffn_up") != rows_in(0, "ffn_up")},
                 {"hidden_size_per_layer_input", model.rows_in_layers("inp_gate.weight")},
                 {"vocab_size_per_layer_input", model.rows("per_layer_token_embd.weight")},
                 {"enable_moe_block", config["num_experts"] != 0}});
  // The file does not say. Of the published models, those without inputs for each layer see a picture whole.
  if (config["hidden_size_per_layer_input"] == 0) config["use_bidirectional_attention"] = "vision";
  model.copy<std::int64_t>("attention.shared_kv_layers", config, "num_kv_shared_layers");
  model.copy<std::int64_t>("expert_used_count", config, "top_k_experts");
  copy_logit_cap(model, config);
}

void configure_gpt_oss(const Description& model, Json& config) {
  config["intermediate_size"] = model.rows_in_layers("ffn_up_exps.weight");
  model.copy<std::int64_t>("attention.sliding_window", config, "sliding_window");
  // Older converters leave it out.
  config["rope_parameters"].emplace("truncate", false);
}

void configure_mistral3(const Description& model, Json& config) {
  configure_llama(model, config);
  Json& rope = config["rope_parameters"];
  model.copy<double>("rope.scaling.yarn_log_multiplier", rope, "mscale_all_dim");
  model.copy<double>("attention.temperature_scale", rope, "llama_4_scaling_beta");
  rope["mscale"] = 1;
}

void configure_deepseek(const Description& model, Json& config) {
  if (model.find<std::int64_t>("expert_gating_func").value_or(2) != 2 ||
      model.rows_in_layers("exp_probs_b.bias") == 0)
    model.metadata().reject(model.key("expert_gating_func"),
                            "is not DeepSeek-V3's, and DeepSeek-V2 is not a supported family");
  if (model.find<double>("attention.temperature_scale").value_or(0) != 0)
    model.metadata().reject(model.key("attention.temperature_scale"), "is not supported in this family");
  // Older files lack the first key of each pair, and give the second its meaning.
  const std::int64_t turning = model.size("rope.dimension_count");
  config.update(
      {{"kv_lora_rank", model.size("attention.kv_lora_rank")},
       {"q_lora_rank", nullptr},
       {"qk_rope_head_dim", turning},
       {"qk_nope_head_dim", model.size("attention.key_length_mla", model.head_size()) - turning},
       {"v_head_dim", model.size("attention.value_length_mla", model.size("attention.value_length"))},
       {"n_routed_experts", config["num_experts"]},
       {"first_k_dense_replace", model.find<std::int64_t>("leading_dense_block_count").value_or(0)},
       {"n_shared_experts", model.find<std::int64_t>("expert_shared_count").value_or(0)},
       {"n_group", model.size("expert_group_count", 1)},
       {"topk_group", model.size("expert_group_used_count", 1)},
       {"norm_topk_prob", model.find<bool>("expert_weights_norm").value_or(false)},
       {"routed_scaling_factor", model.find<double>("expert_weights_scale").value_or(1)}});
  if (const std::int64_t rank = model.rows_in_layers("attn_q_a.weight"); rank > 0)
    config["q_lora_rank"] = rank;
  Json& rope = config["rope_parameters"];
  rope.erase("partial_rotary_factor");
  // The converter has multiplied it by a tenth, and takes the other to be the same.
  rope["mscale_all_dim"] = 10 * model.find<double>("rope.scaling.yarn_log_multiplier").value_or(0);
  rope["mscale"] = rope.value("mscale_all_dim", 0.0);
}

void configure_phi3(const Description& model, Json& config) {
  config["intermediate_size"] = model.rows_in_layers("ffn_up.weight") / 2;
  config["original_max_position_embeddings"] =
      model.size("rope.scaling.original_context_length", model.size("context_length"));
  if (model.find<std::int64_t>("attention.sliding_window").value_or(0) != 0)
    config["sliding_window"] = model.size("attention.sliding_window");
}

void configure_gpt2(const Description& model, Json& config) {
  config["n_inner"] = model.rows_in_layers("ffn_up.weight");
  config["max_position_embeddings"] = model.rows("position_embd.weight");
  model.copy<double>("attention.layer_norm_epsilon", config, "layer_norm_epsilon");
}

void configure_lfm2(const Description& model, Json& config) {
  config.update({{"layer_types", layer_types_by(model, "shortconv.conv.weight", "conv")},
                 {"conv_L_cache", model.size("shortconv.l_cache")},
                 {"conv_bias", model.rows_in_layers("shortconv.conv.bias") > 0},
                 {"block_auto_adjust_ff_dim", false},
                 {"num_dense_layers", model.find<std::int64_t>("leading_dense_block_count").value_or(0)},
                 {"use_expert_bias", model.rows_in_layers("exp_probs_b.bias") > 0}});
  model.copy<double>("attention.layer_norm_rms_epsilon", config, "norm_eps");
  model.copy<bool>("expert_weights_norm", config, "norm_topk_prob");
  model.copy<double>("expert_weights_scale", config, "routed_scaling_factor");
}

void configure_lfm3(const Description& model, Json& config) {
  configure_lfm2(model, config);
  add_local_layers(model, config);
  config["use_attention_gate"] = model.rows_in_layers("attn_gate.weight") > 0;
  config["use_sandwich_norm"] = model.rows_in_layers("post_ffw_norm.weight") > 0;
}

/// RoBERTa's files are BERT's too: the converter cuts the unused positions off.
void configure_bert(const Description& model, Json& config) {
  config["max_position_embeddings"] = model.rows("position_embd.weight");
  config["type_vocab_size"] = model.rows("token_types.weight");
  model.copy<double>("attention.layer_norm_epsilon", config, "layer_norm_eps");
}

constexpr auto granite_names = std::to_array<Renaming>({
    {"blk.*.ffn_gate_inp", "model.layers.*.block_sparse_moe.router"},
    {"blk.*.ffn_gate_exps", "model.layers.*.block_sparse_moe.experts.*.gate_proj"},
    {"blk.*.ffn_up_exps", "model.layers.*.block_sparse_moe.experts.*.up_proj"},
    {"blk.*.ffn_down_exps", "model.layers.*.block_sparse_moe.experts.*.down_proj"},
    // Tensors that get one name are stacked, in the order of their own.
    {"blk.*.ffn_gate", "model.layers.*.shared_mlp.input_linear"},
    {"blk.*.ffn_up", "model.layers.*.shared_mlp.input_linear"},
    {"blk.*.ffn_down", "model.layers.*.shared_mlp.output_linear"},
    {"blk.*.ffn_gate_shexp", "model.layers.*.shared_mlp.input_linear"},
    {"blk.*.ffn_up_shexp", "model.layers.*.shared_mlp.input_linear"},
    {"blk.*.ffn_down_shexp", "model.layers.*.shared_mlp.output_linear"},
    {"blk.*.ssm_in", "model.layers.*.mamba.in_proj"},
    {"blk.*.ssm_conv1d", "model.layers.*.mamba.conv1d"},
    {"blk.*.ssm_dt.bias", "model.layers.*.mamba.dt_bias"},
    {"blk.*.ssm_a", "model.layers.*.mamba.A_log"},
    {"blk.*.ssm_d", "model.layers.*.mamba.D"},
    {"blk.*.ssm_norm", "model.layers.*.mamba.norm"},
    {"blk.*.ssm_out", "model.layers.*.mamba.out_proj"},
});

constexpr auto qwen3_5_names = std::to_array<Renaming>({
    {"blk.*.post_attention_norm", "model.layers.*.post_attention_layernorm"},
    {"blk.*.attn_qkv", "model.layers.*.linear_attn.in_proj_qkv"},
    {"blk.*.attn_gate", "model.layers.*.linear_attn.in_proj_z"},
    {"blk.*.ssm_beta", "model.layers.*.linear_attn.in_proj_b"},
    {"blk.*.ssm_alpha", "model.layers.*.linear_attn.in_proj_a"},
    {"blk.*.ssm_conv1d", "model.layers.*.linear_attn.conv1d"},
    {"blk.*.ssm_dt.bias", "model.layers.*.linear_attn.dt_bias"},
    {"blk.*.ssm_a", "model.layers.*.linear_attn.A_log"},
    {"blk.*.ssm_norm", "model.layers.*.linear_attn.norm"},
    {"blk.*.ssm_out", "model.layers.*.linear_attn.out_proj"},
    {"blk.*.ffn_gate_inp_shexp", "model.layers.*.mlp.shared_expert_gate"},
    {"blk.*.ffn_gate_shexp", "model.layers.*.mlp.shared_expert.gate_proj"},
    {"blk.*.ffn_up_shexp", "model.layers.*.mlp.shared_expert.up_proj"},
    {"blk.*.ffn_down_shexp", "model.layers.*.mlp.shared_expert.down_proj"},
    {"blk.*.nextn.eh_proj", "mtp.fc"},
    {"blk.*.nextn.enorm", "mtp.pre_fc_norm_embedding"},
    {"blk.*.nextn.hnorm", "mtp.pre_fc_norm_hidden"},
    {"blk.*.nextn.shared_head_norm", "mtp.norm"},
    {"blk.*.nextn.embed_tokens", ""},
    {"blk.*.nextn.shared_head_head", ""},
});

/// Gemma 3 has only the first few.
constexpr std::size_t gemma3_only = 3;
constexpr auto gemma_names = std::to_array<Renaming>({
    {"blk.*.post_attention_norm", "model.layers.*.post_attention_layernorm"},
    {"blk.*.ffn_norm", "model.layers.*.pre_feedforward_layernorm"},
    {"blk.*.post_ffw_norm", "model.layers.*.post_feedforward_layernorm"},
    {"blk.*.layer_output_scale.weight", "model.layers.*.layer_scalar"},
    {"per_layer_token_embd", "model.embed_tokens_per_layer"},
    {"per_layer_model_proj", "model.per_layer_model_projection"},
    {"per_layer_proj_norm", "model.per_layer_projection_norm"},
    {"blk.*.inp_gate", "model.layers.*.per_layer_input_gate"},
    {"blk.*.proj", "model.layers.*.per_layer_projection"},
    {"blk.*.post_norm", "model.layers.*.post_per_layer_input_norm"},
    {"blk.*.pre_ffw_norm_2", "model.layers.*.pre_feedforward_layernorm_2"},
    {"blk.*.post_ffw_norm_1", "model.layers.*.post_feedforward_layernorm_1"},
    {"blk.*.post_ffw_norm_2", "model.layers.*.post_feedforward_layernorm_2"},
    {"blk.*.ffn_gate_inp", "model.layers.*.router.proj"},
    {"blk.*.ffn_gate_inp.scale", "model.layers.*.router.scale"},
    {"blk.*.ffn_down_exps.scale", "model.layers.*.router.per_expert_scale"},
    {"blk.*.ffn_gate_exps", "model.layers.*.experts.*.gate_proj"},
    {"blk.*.ffn_up_exps", "model.layers.*.experts.*.up_proj"},
    {"blk.*.ffn_down_exps", "model.layers.*.experts.*.down_proj"},
});

constexpr auto gpt_oss_names = std::to_array<Renaming>({
    {"blk.*.post_attention_norm", "model.layers.*.post_attention_layernorm"},
    {"blk.*.attn_sinks.weight", "model.layers.*.self_attn.sinks"},
    {"blk.*.ffn_gate_inp", "model.layers.*.mlp.router"},
    {"blk.*.ffn_gate_exps.bias", "model.layers.*.mlp.experts.gate_proj_bias"},
    {"blk.*.ffn_up_exps.bias", "model.layers.*.mlp.experts.up_proj_bias"},
    {"blk.*.ffn_down_exps.bias", "model.layers.*.mlp.experts.down_proj_bias"},
});

constexpr auto deepseek_names = std::to_array<Renaming>({
    {"blk.*.attn_q_a", "model.layers.*.self_attn.q_a_proj"},
    {"blk.*.attn_q_a_norm", "model.layers.*.self_attn.q_a_layernorm"},
    {"blk.*.attn_q_b", "model.layers.*.self_attn.q_b_proj"},
    {"blk.*.attn_kv_a_mqa", "model.layers.*.self_attn.kv_a_proj_with_mqa"},
    {"blk.*.attn_kv_a_norm", "model.layers.*.self_attn.kv_a_layernorm"},
    {"blk.*.attn_kv_b", "model.layers.*.self_attn.kv_b_proj"},
    {"blk.*.attn_k_b", "model.layers.*.self_attn.k_b_proj"},
    {"blk.*.attn_v_b", "model.layers.*.self_attn.v_b_proj"},
    {"blk.*.exp_probs_b.bias", "model.layers.*.mlp.gate.e_score_correction_bias"},
    {"blk.*.ffn_gate_shexp", "model.layers.*.mlp.shared_experts.gate_proj"},
    {"blk.*.ffn_up_shexp", "model.layers.*.mlp.shared_experts.up_proj"},
    {"blk.*.ffn_down_shexp", "model.layers.*.mlp.shared_experts.down_proj"},
    {"blk.*.nextn.eh_proj", ""},
    {"blk.*.nextn.enorm", ""},
    {"blk.*.nextn.hnorm", ""},
    {"blk.*.nextn.shared_head_norm", ""},
    {"blk.*.nextn.embed_tokens", ""},
    {"blk.*.nextn.shared_head_head", ""},
});

constexpr auto phi3_names = std::to_array<Renaming>({
    {"blk.*.attn_qkv", "model.layers.*.self_attn.qkv_proj"},
    {"blk.*.ffn_up", "model.layers.*.mlp.gate_up_proj"},
});

constexpr auto gpt2_names = std::to_array<Renaming>({
    {"token_embd", "transformer.wte"},
    {"position_embd", "transformer.wpe"},
    {"output_norm", "transformer.ln_f"},
    {"blk.*.attn_norm", "transformer.h.*.ln_1"},
    {"blk.*.attn_qkv", "transformer.h.*.attn.c_attn"},
    {"blk.*.attn_output", "transformer.h.*.attn.c_proj"},
    {"blk.*.ffn_norm", "transformer.h.*.ln_2"},
    {"blk.*.ffn_up", "transformer.h.*.mlp.c_fc"},
    {"blk.*.ffn_down", "transformer.h.*.mlp.c_proj"},
});

/// LFM2's own come first, and LFM3 has the rest.
constexpr std::size_t lfm2_only = 3;
constexpr auto lfm_names = std::to_array<Renaming>({
    {"blk.*.attn_q_norm", "model.layers.*.self_attn.q_layernorm"},
    {"blk.*.attn_k_norm", "model.layers.*.self_attn.k_layernorm"},
    {"blk.*.attn_output", "model.layers.*.self_attn.out_proj"},
    {"token_embd_norm", "model.embedding_norm"},
    {"output_norm", "model.embedding_norm"},
    {"blk.*.attn_norm", "model.layers.*.operator_norm"},
    {"blk.*.post_attention_norm", "model.layers.*.post_operator_norm"},
    {"blk.*.attn_gate", "model.layers.*.self_attn.g_proj"},
    {"blk.*.shortconv.in_proj", "model.layers.*.conv.in_proj"},
    {"blk.*.shortconv.conv", "model.layers.*.conv.conv"},
    {"blk.*.shortconv.out_proj", "model.layers.*.conv.out_proj"},
    {"blk.*.ffn_norm", "model.layers.*.ffn_norm"},
    {"blk.*.post_ffw_norm", "model.layers.*.post_ffn_norm"},
    {"blk.*.ffn_gate", "model.layers.*.feed_forward.w1"},
    {"blk.*.ffn_up", "model.layers.*.feed_forward.w3"},
    {"blk.*.ffn_down", "model.layers.*.feed_forward.w2"},
    {"blk.*.ffn_gate_inp", "model.layers.*.feed_forward.gate"},
    {"blk.*.exp_probs_b.bias", "model.layers.*.feed_forward.expert_bias"},
    {"blk.*.ffn_gate_exps", "model.layers.*.feed_forward.experts.*.gate_proj"},
    {"blk.*.ffn_up_exps", "model.layers.*.feed_forward.experts.*.up_proj"},
    {"blk.*.ffn_down_exps", "model.layers.*.feed_forward.experts.*.down_proj"},
});

constexpr auto bert_names = std::to_array<Renaming>({
    {"token_embd", "embeddings.word_embeddings"},
    {"token_types", "embeddings.token_type_embeddings"},
    {"position_embd", "embeddings.position_embeddings"},
    {"token_embd_norm", "embeddings.LayerNorm"},
    {"blk.*.attn_q", "encoder.layer.*.attention.self.query"},
    {"blk.*.attn_k", "encoder.layer.*.attention.self.key"},
    {"blk.*.attn_v", "encoder.layer.*.attention.self.value"},
    {"blk.*.attn_output", "encoder.layer.*.attention.output.dense"},
    {"blk.*.attn_output_norm", "encoder.layer.*.attention.output.LayerNorm"},
    {"blk.*.ffn_up", "encoder.layer.*.intermediate.dense"},
    {"blk.*.ffn_down", "encoder.layer.*.output.dense"},
    {"blk.*.layer_output_norm", "encoder.layer.*.output.LayerNorm"},
});

using enum Architecture::Quirk;

constexpr auto architectures = std::to_array<Architecture>({
    {"bert", "bert", configure_bert, bert_names},
    {"deepseek2", "deepseek_v3", configure_deepseek, deepseek_names},
    {"gemma3", "gemma3_text", configure_gemma3, std::span(gemma_names).first(gemma3_only), adds_one_to_norms},
    {"gemma4", "gemma4_text", configure_gemma4, gemma_names, varies_heads},
    {"gpt-oss", "gpt_oss", configure_gpt_oss, gpt_oss_names, transposes_experts},
    {"gpt2", "gpt2", configure_gpt2, gpt2_names, joins_projections | transposes},
    {"granite", "granite", configure_granite, {}, interleaves_heads},
    {"granitehybrid", "granitemoehybrid", configure_granite_hybrid, granite_names, interleaves_heads},
    {"granitemoe", "granitemoehybrid", configure_granite_hybrid, granite_names, interleaves_heads},
    {"lfm2", "lfm2", configure_lfm2, lfm_names},
    {"lfm2moe", "lfm2_moe", configure_lfm2, lfm_names},
    {"lfm3", "lfm3", configure_lfm3, std::span(lfm_names).subspan(lfm2_only)},
    {"llama", "llama", configure_llama, {}, interleaves_heads},
    {"mistral3", "ministral3", configure_mistral3, {}, interleaves_heads},
    {"phi3", "phi3", configure_phi3, phi3_names, joins_projections},
    {"qwen2", "qwen2", configure_nothing, {}},
    {"qwen3", "qwen3", configure_nothing, {}},
    {"qwen35", "qwen3_5_text", configure_qwen3_5, qwen3_5_names, adds_one_to_norms | tiles_value_heads},
    {"qwen35moe", "qwen3_5_moe_text", configure_qwen3_5, qwen3_5_names,
     adds_one_to_norms | tiles_value_heads},
    {"qwen3moe", "qwen3_moe", configure_qwen3_moe, {}},
    // The converter has taken its projections apart, as Qwen3.5 has them.
    {"qwen3next", "qwen3_5_moe_text", configure_qwen3_5, qwen3_5_names, adds_one_to_norms},
    {"qwen3vl", "qwen3_vl_text", configure_qwen3_vl, {}},
    {"smollm3", "smollm3", configure_smollm3, {}, interleaves_heads},
});

}  // namespace

const Architecture& find_architecture(const Config& metadata) {
  const auto name = metadata.get<std::string>("general.architecture");
  if (const auto type = metadata.get<std::string>("general.type", "model"); type != "model")
    metadata.reject("general.type", fmt::format("is {:?}; name the model's own file", type));
  std::vector<std::string_view> known;
  for (const Architecture& architecture : architectures) {
    if (architecture.name == name) return architecture;
    known.push_back(architecture.name);
  }
  metadata.reject(
      "general.architecture",
      fmt::format("is {:?}, which is not supported; supported ones are {}", name, fmt::join(known, ", ")));
}

}  // namespace pestle::gguf
