#include "models/layers/blocks.hpp"

#include <cmath>
#include <string>

#include "base/error.hpp"
#include "ir/norms.hpp"

namespace pestle::models {
namespace {

/// The compiler's passes recurse through the layers.
constexpr int max_layers = 512;

Value mean(const Value& x) { return row_sum(x) / ir::scalar(static_cast<float>(x->shape.columns)); }

}  // namespace

Value rms_norm(const Value& x, const Value& weight, float epsilon) {
  return unit_mean_square(x, mean, epsilon) * weight;
}

Value rms_norm(const Value& x, const Weights& w, float epsilon) {
  return rms_norm(x, w.vector("weight", x->shape.columns), epsilon);
}

Value unit_heads(const Value& x, std::int64_t head_size, float epsilon) {
  const Value mean_square = head_sum(x * x, head_size) * ir::scalar(1 / static_cast<float>(head_size));
  return x / sqrt(mean_square + epsilon);
}

Value head_norm(const Value& x, const Value& weight, float epsilon) {
  return unit_heads(x, weight->shape.columns, epsilon) * weight;
}

Value layer_norm(const Value& x, const Weights& w, float epsilon, std::string_view weight,
                 std::string_view bias) {
  const Value scaled = unit_variance(x, mean, epsilon) * w.vector(weight, x->shape.columns);
  return bias.empty() ? scaled : scaled + w.vector(bias, x->shape.columns);
}

Value dense(const Value& x, const Weights& w, std::int64_t outputs, bool has_bias) {
  const Value product = linear(x, w.matrix("weight", outputs, x->shape.columns));
  return has_bias ? product + w.vector("bias", outputs) : product;
}

Value gated_dense(const Value& x, const Weights& w, std::int64_t outputs, Activation activation) {
  const Value weight = w.matrix("weight", 2 * outputs, x->shape.columns);
  return ir::Linear{.x = x, .weight = weight, .activation = activation, .gated = true}.node();
}

TokenTables read_token_tables(const Weights& embedding, const Weights& head, std::int64_t vocabulary,
                              std::int64_t width, bool tied) {
  const auto table = [&](const Weights& own, const Weights& other) {
    return (tied && !own.has("weight") && other.has("weight") ? other : own).token_table(vocabulary, width);
  };
  return {table(embedding, head), table(head, embedding)};
}

Value output_logits(const Value& hidden, const Value& head) {
  return linear(gather(hidden, input(ir::Input::output_indices)), head);
}

Decoder cap_logits(Decoder decoder, const Config& config) {
  if (!config.has("final_logit_softcapping")) return decoder;
  const Value cap = ir::scalar(static_cast<float>(read_positive(config, "final_logit_softcapping")));
  decoder.logits = activate(Activation::tanh, decoder.logits / cap) * cap;
  return decoder;
}

Source text_part(const Source& source, std::initializer_list<std::string_view> towers) {
  require_plain_decoder(source.config);
  // It has been saved as `language_model.model`, `model.language_model` and `language_model`.
  const Weights parts = source.root.inside_optional("model");
  const Weights text = parts.inside_optional("language_model");
  for (const std::string_view tower : towers) parts[tower].ignore();
  return {source.config.get("text_config", Config::empty()), text,
          source.head.has("weight") ? source.head : text["lm_head"], std::nullopt, source.takes_pictures};
}

Activation read_activation(const Config& config, std::string_view key, std::string_view fallback) {
  const auto name = config.get<std::string>(key, std::string(fallback));
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu" || name == "gelu_python") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast" || name == "gelu_accurate") {
    return Activation::gelu_tanh;
  }
  if (name == "relu") return Activation::relu;
  config.reject(key, fmt::format("is \"{}\"; supported activations are silu, relu, gelu and gelu_new", name));
}

float read_epsilon(const Config& config, std::string_view key, double fallback) {
  const auto epsilon = config.get<double>(key, fallback);
  if (!std::isfinite(epsilon) || epsilon < 0) config.reject(key, "must be a finite number, and not negative");
  return static_cast<float>(epsilon);
}

double read_positive(const Config& config, std::string_view key, std::optional<double> fallback) {
  const double value = fallback ? config.get<double>(key, *fallback) : config.get<double>(key);
  if (!std::isfinite(value) || value <= 0) config.reject(key, "must be a positive number");
  return value;
}

int read_layer_count(const Config& config, std::string_view key, int fallback) {
  const std::int64_t layers = config.size(key, fallback);
  if (layers > max_layers)
    config.reject(key, fmt::format("is {}, over the limit of {} layers", layers, max_layers));
  return static_cast<int>(layers);
}

void require_plain_decoder(const Config& config) {
  if (!config.get<bool>("is_causal", true))
    config.reject("is_causal", "is false, but a decoder must be causal");
  const std::string_view key = "use_bidirectional_attention";
  if (config.says(key, "all") || (!config.says(key, "vision") && config.get<bool>(key, false)))
    config.reject(key, "is on, but a decoder must be causal");
  if (config.has("per_layer_config")) config.reject("per_layer_config", "is not supported");
}

}  // namespace pestle::models
