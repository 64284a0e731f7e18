// ModernBERT (Warner et al., 2024): norms before the blocks, RoPE, a gated MLP, and two local layers for each
// global one.
#include <string>

#include "ir/ops/pool.hpp"
#include "models/encoders/bert_layers.hpp"
#include "models/encoders/families.hpp"
#include "models/encoders/rotary_attention.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

class ModernBert {
 public:
  explicit ModernBert(const Config& given)
      : config_(given.with_defaults(Config::parse(R"({
          "vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152, "max_position_embeddings": 8192,
          "global_rope_theta": 160000, "local_rope_theta": 10000})",
                                                  "the family's defaults"))) {}

  EncoderBody encode(const Weights& body) const {
    ir::AttentionOptions options = read_encoder_attention(config_, "num_attention_heads", width_);
    const int layers = read_layer_count(config_, "num_hidden_layers", 22);
    const auto windows = read_layer_windows(
        config_, layers, config_.size("local_attention", 128) / 2 + 1,
        [&](int layer) { return layer % config_.size("global_attn_every_n_layers", 3) != 0; });
    const Rotary global = rotary("full_attention", "global_rope_theta", options.head_size);
    const Rotary local =
        rotary("sliding_attention",
               config_.has("local_rope_theta") ? "local_rope_theta" : "global_rope_theta", options.head_size);
    const bool bias = config_.get<bool>("attention_bias", false);

    const Value words = body["embeddings.tok_embeddings"].token_table(config_.size("vocab_size"), width_);
    Value x = norm(gather(words, input(ir::Input::token_ids)), body["embeddings.norm"]);
    for (options.layer = 0; options.layer < layers; ++options.layer) {
      const Weights w = body["layers"][options.layer];
      options.window = windows[options.layer];
      const Value mixed = rotary_attention(options.layer == 0 ? x : norm(x, w["attn_norm"]), w["attn.Wqkv"],
                                           bias, options.window != 0 ? local : global, options);
      x = x + dense(mixed, w["attn.Wo"], width_, bias);
      x = x + feed_forward(norm(x, w["mlp_norm"]), w["mlp"]);
    }
    return {norm(x, body["final_norm"]), words->shape.rows.count, global.reach().usual};
  }

  Value classify(const Value& hidden, const Weights& root, const TaskHead& head) const {
    const auto pooling = config_.get<std::string>("classifier_pooling", "cls");
    if (pooling != "cls" && pooling != "mean") config_.reject("classifier_pooling", "must be cls or mean");
    const bool averages = head.labels == TaskHead::Labels::texts && pooling == "mean";
    Value x = averages ? pool(hidden, {ir::Pooling::mean}) : output_rows_of(hidden);
    x = dense(x, root["head.dense"], width_, config_.get<bool>("classifier_bias", false));
    x = norm(activate(read_activation(config_, "classifier_activation", "gelu"), x), root["head.norm"]);
    return dense(x, root["classifier"], head.classes, with_bias);
  }

 private:
  Rotary rotary(std::string_view layer_type, std::string_view theta_key, std::int64_t head_size) const {
    const Config by_type = config_.get("rope_parameters", Config::empty());
    if (by_type.has("rope_type") || by_type.has("rope_theta"))
      config_.reject("rope_parameters",
                     "must hold one object for full_attention and one for sliding_attention");
    const Config own = by_type.get(layer_type, Config::empty());
    Rotary result(config_, head_size, {config_.get("rope_scaling", own).with_defaults(own), theta_key});
    if (result.reach().short_context > 0)
      result.parameters().reject("long_factor", "is not supported in an encoder");
    return result;
  }

  Value norm(const Value& x, const Weights& w) const {
    return layer_norm(x, w, epsilon_, "weight", config_.get<bool>("norm_bias", false) ? "bias" : "");
  }

  Value feed_forward(const Value& x, const Weights& w) const {
    const std::int64_t inner = config_.size("intermediate_size");
    const Activation activation = read_activation(config_, "hidden_activation", "gelu");
    if (!config_.get<bool>("mlp_bias", false))
      return dense(gated_dense(x, w["Wi"], inner, activation), w["Wo"], width_, no_bias);
    const Value both = dense(x, w["Wi"], 2 * inner, with_bias);
    return dense(activate(activation, slice(both, {0, inner})) * slice(both, {inner, 2 * inner}), w["Wo"],
                 width_, with_bias);
  }

  Config config_;
  std::int64_t width_ = config_.size("hidden_size");
  float epsilon_ = read_epsilon(config_, "norm_eps", 1e-5);
};

}  // namespace

EncoderBody modernbert(const Config& config, const Weights& root, const TaskHead& head) {
  const ModernBert model(config);
  EncoderBody body = model.encode(root.inside_optional("model"));
  root["head"].ignore();
  root["decoder"].ignore();
  if (head.labels != TaskHead::Labels::nothing) body.hidden = model.classify(body.hidden, root, head);
  return body;
}

}  // namespace pestle::models
