// What Llama and its descendants have in common: config keys, tensor names and blocks.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.hpp"
#include "models/layers/blocks.hpp"
#include "models/layers/rotary.hpp"

namespace pestle::models {

/// Each holds its heads side by side.
struct Heads {
  Value queries;
  Value keys;
  Value values;

  Heads rotated(const Rotary& rotate) const { return {rotate(queries), rotate(keys), values}; }
};

/// Its public members are read from the config, and a family may change them before it builds its graph.
class Transformer {
 public:
  /// Half of a layer. It is given its normed input, its own module's weights and the layer's index.
  using Block = FunctionRef<Value(const Value& x, const Weights& w, int layer)>;

  /// `defaults` is a JSON object: the family's values for the keys that a config leaves out.
  Transformer(const Source& source, std::string_view defaults);

  /// As the config's RoPE keys describe it.
  Rotary rotary(const RotaryOptions& options = {}) const;

  /// The tokens' embeddings times `gain`, but for those that a picture's rows replace.
  Value embed(float gain = 1) const;
  /// One of the `width`-wide parts of a picture's rows. It is 0 for text.
  Value picture_part(int index) const;
  Weights layer(int index) const { return body["layers"][index]; }
  Value norm(const Value& x, const Weights& w) const { return rms_norm(x, gain(w, width), epsilon); }
  /// Norms each head of the queries and of the keys.
  Heads norm_heads(const Heads& parts, const Weights& for_queries, const Weights& for_keys) const;

  /// `q_proj`, `k_proj` and `v_proj`.
  Heads project(const Value& x, const Weights& w, bool has_bias) const;
  /// A window of 0 is none.
  Value attention(const Heads& parts, int layer, std::int64_t window = 0, const Value& sinks = nullptr) const;
  /// Attention, then `o_proj`.
  Value attend(const Heads& parts, const Weights& w, bool has_bias, int layer, std::int64_t window = 0) const;
  /// `gate_proj`, `up_proj` and `down_proj`.
  Value feed_forward(const Value& x, const Weights& w, std::int64_t inner) const;
  /// The same, `intermediate_size` wide.
  Value feed_forward(const Value& x, const Weights& w) const;

  /// Every layer adds both its blocks to `x`, each behind a norm, and then any further part of a picture's
  /// rows. Returns the last norm's result.
  Value run_layers(Value x, Block self_attention, Block mlp, std::string_view mlp_name = "mlp") const;
  /// The same, with `feed_forward` as the second block.
  Value run_layers(const Value& x, Block self_attention) const;

  /// Puts the output head on the last norm's result.
  Decoder decoder(const Value& hidden, const Reach& reach) const;

  Config config;  ///< With the family's defaults.
  Weights body;
  std::int64_t width;
  std::int64_t heads;
  std::int64_t kv_heads;
  std::int64_t head_size;
  std::int64_t positions;
  int layers;
  Activation activation;
  float epsilon;
  double attention_scale;
  bool mlp_bias = false;
  bool stores_gains_less_one = false;  ///< Whether a norm multiplies by 1 + its weight.
  PictureInput pictures;

 private:
  Value gain(const Weights& w, std::int64_t size) const;

  TokenTables tables_;
};

}  // namespace pestle::models
