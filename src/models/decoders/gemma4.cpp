// Gemma 4 (Gemma Team, 2026). Its global layers have larger heads than the local ones. The small models' last
// layers attend to earlier layers' keys and values, and each layer gets an embedding of the token of its own.
#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <map>

#include "models/decoders/families.hpp"
#include "models/layers/mixture.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

Value root_of(std::int64_t size) { return ir::scalar(static_cast<float>(std::sqrt(size))); }
Value inverse_root_of(std::int64_t size) { return ir::scalar(static_cast<float>(1 / std::sqrt(size))); }

/// By layer. Newer configs list the sizes that differ, and older ones give those of the global layers.
std::map<int, Config> read_layer_sizes(const Config& config, int layers) {
  const Config listed = config.get("per_layer_config", Config::empty());
  std::map<int, Config> sizes;
  for (const std::string& key : listed.keys()) {
    int layer = -1;
    if (std::from_chars(key.data(), key.data() + key.size(), layer).ptr != key.data() + key.size() ||
        layer < 0 || layer >= layers)
      listed.reject(key, "is not the number of a layer");
    const auto own = listed.get<Config>(key);
    if (own.without("head_dim").without("num_key_value_heads").field_count() > 0)
      listed.reject(key, "may set only head_dim and num_key_value_heads");
    sizes.insert_or_assign(layer, own);
  }
  return sizes;
}

class Gemma4Attention {
 public:
  Gemma4Attention(const Transformer& model, const Config& given)
      : model_(model),
        lists_sizes_(given.has("per_layer_config")),
        sizes_(read_layer_sizes(given, model.layers)),
        windows_(read_layer_windows(model.config, model.layers, read_window(model.config),
                                    [](int layer) { return (layer + 1) % 6 != 0; })) {
    windows_.back() = 0;  // As in transformers, whatever the config says.
    const auto sharers = model.config.get<std::int64_t>("num_kv_shared_layers", 0);
    if (sharers < 0 || sharers >= model.layers)
      model.config.reject("num_kv_shared_layers", "must leave a layer with keys of its own");
    first_sharer_ = model.layers - static_cast<int>(sharers);
  }

  bool shares(int layer) const { return layer >= first_sharer_; }
  const Reach& reach() const { return rotaries_.at({false, sized(model_.layers - 1).head_size}).reach(); }

  Value operator()(const Value& x, const Weights& w, int layer) {
    const Config& config = model_.config;
    const Transformer own = sized(layer);
    const bool is_local = windows_[layer] != 0;
    const bool bias = config.get<bool>("attention_bias", false);
    const Config rope =
        config.get<Config>("rope_parameters").get<Config>(is_local ? "sliding_attention" : "full_attention");
    const Rotary& rotate =
        rotaries_.try_emplace({is_local, own.head_size}, own.rotary({.parameters = rope})).first->second;
    const auto normed = [&](const Value& heads, std::string_view norm) {
      return rotate(head_norm(heads, w[norm].vector("weight", own.head_size), own.epsilon));
    };

    const Value queries = normed(dense(x, w["q_proj"], own.heads * own.head_size, bias), "q_norm");
    Cache& cache = latest_[is_local ? 1 : 0];
    if (!shares(layer)) {
      const Value keys = dense(x, w["k_proj"], own.kv_heads * own.head_size, bias);
      const bool has_own_values = is_local || !config.get<bool>("attention_k_eq_v", false);
      const Value values = has_own_values ? dense(x, w["v_proj"], keys->shape.columns, bias) : keys;
      cache = {layer, normed(keys, "k_norm"), unit_heads(values, own.head_size, own.epsilon)};
    } else if (cache.keys && sized(cache.layer).head_size == own.head_size) {
      for (const char* unused : {"k_proj", "v_proj", "k_norm"}) w[unused].ignore();
    } else {
      config.reject("num_kv_shared_layers", fmt::format("leaves layer {} no earlier one like it", layer));
    }
    return own.attend({queries, cache.keys, cache.values}, w, bias, cache.layer, windows_[layer]);
  }

 private:
  struct Cache {
    int layer = 0;
    Value keys;
    Value values;
  };

  /// The model with that layer's heads.
  Transformer sized(int layer) const {
    Transformer own = model_;
    own.pictures.is_seen_whole &= windows_[layer] != 0;  // Global layers stay causal.
    if (const auto listed = sizes_.find(layer); listed != sizes_.end()) {
      own.head_size = listed->second.size("head_dim", own.head_size);
      own.kv_heads = listed->second.size("num_key_value_heads", own.kv_heads);
    } else if (!lists_sizes_ && windows_[layer] == 0) {
      own.head_size = own.config.size("global_head_dim", 512);
      if (own.config.get<bool>("attention_k_eq_v", false))
        own.kv_heads = own.config.size("num_global_key_value_heads", own.kv_heads);
    }
    if (own.heads % own.kv_heads != 0)
      own.config.reject("num_attention_heads",
                        fmt::format("must be a multiple of layer {}'s key heads", layer));
    return own;
  }

  const Transformer& model_;
  bool lists_sizes_;
  std::map<int, Config> sizes_;
  std::vector<std::int64_t> windows_;
  int first_sharer_ = 0;
  std::map<std::pair<bool, std::int64_t>, Rotary> rotaries_;
  Cache latest_[2];  // Of the global layers, and of the local.
};

/// Every layer's own embedding, side by side: a looked-up part, and a projection of the usual one.
Value embed_for_layers(const Transformer& model, const Value& embedded, std::int64_t size) {
  const std::int64_t columns = model.layers * size;
  const Value table = model.body["embed_tokens_per_layer"].matrix(
      "weight", model.config.size("vocab_size_per_layer_input"), columns);
  const Value projected = dense(embedded, model.body["per_layer_model_projection"], columns, no_bias) *
                          inverse_root_of(model.width);
  const Value gains = model.body["per_layer_projection_norm"].vector("weight", size);
  return (head_norm(projected, gains, model.epsilon) +
          gather(table, input(ir::Input::token_ids)) * root_of(size)) *
         inverse_root_of(2);
}

/// The experts work beside the feed-forward network, whose result is `fed`.
Value add_experts(const Transformer& model, const Value& x, const Value& fed, const Weights& w) {
  const Config& config = model.config;
  const Mixture mixture(model, "num_experts", config.size("num_experts"),
                        {.chosen = config.size("top_k_experts"), .normalize = true});
  const Weights router = w["router"];
  const Value gains = router.vector("scale", model.width) * inverse_root_of(model.width);
  const Value routes = mixture.route(rms_norm(x, gains, model.epsilon), router["proj"],
                                     router.vector("per_expert_scale", mixture.count()));
  const Value mixed = mixture(model.norm(x, w["pre_feedforward_layernorm_2"]), routes, w["experts"],
                              config.size("moe_intermediate_size"));
  return model.norm(fed, w["post_feedforward_layernorm_1"]) +
         model.norm(mixed, w["post_feedforward_layernorm_2"]);
}

}  // namespace

Decoder gemma4_text(const Source& source) {
  Transformer model({source.config.without("per_layer_config"), source.root, source.head, std::nullopt,
                     source.takes_pictures},
                    R"({
    "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
    "sliding_window": 512, "tie_word_embeddings": true, "vocab_size_per_layer_input": 262144,
    "hidden_size_per_layer_input": 256, "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
      "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  const Config& config = model.config;
  model.activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  model.attention_scale = 1;
  if (source.takes_pictures) {
    model.pictures.token = static_cast<TokenId>(config.get<std::int64_t>("pad_token_id", 0));
    model.pictures.is_seen_whole = config.says("use_bidirectional_attention", "vision");
  }
  Gemma4Attention attend(model, source.config);
  const std::string_view own_key = "hidden_size_per_layer_input";
  const std::int64_t own_size = config.get<std::int64_t>(own_key, 0) == 0 ? 0 : config.size(own_key);

  Value x = model.embed(static_cast<float>(std::sqrt(model.width)));
  const Value own_embeddings = own_size == 0 ? nullptr : embed_for_layers(model, x, own_size);
  for (int layer = 0; layer < model.layers; ++layer) {
    const Weights w = model.layer(layer);
    const Value attended = attend(model.norm(x, w["input_layernorm"]), w["self_attn"], layer);
    x = x + model.norm(attended, w["post_attention_layernorm"]);

    const bool is_wide = attend.shares(layer) && config.get<bool>("use_double_wide_mlp", false);
    Value fed = model.feed_forward(model.norm(x, w["pre_feedforward_layernorm"]), w["mlp"],
                                   config.size("intermediate_size") * (is_wide ? 2 : 1));
    if (config.get<bool>("enable_moe_block", false)) fed = add_experts(model, x, fed, w);
    x = x + model.norm(fed, w["post_feedforward_layernorm"]);

    if (own_embeddings) {
      const Value gate = activate(model.activation, dense(x, w["per_layer_input_gate"], own_size, no_bias));
      const Value own = gate * slice(own_embeddings, scaled({layer, layer + 1}, own_size));
      x = x + model.norm(dense(own, w["per_layer_projection"], model.width, no_bias),
                         w["post_per_layer_input_norm"]);
    }
    x = x * w.vector("layer_scalar", 1);
  }
  return cap_logits(model.decoder(model.norm(x, model.body["norm"]), attend.reach()), config);
}

Decoder gemma4(const Source& source) {
  return gemma4_text(text_part(source, {"vision_tower", "audio_tower", "embed_vision", "embed_audio"}));
}

}  // namespace pestle::models
