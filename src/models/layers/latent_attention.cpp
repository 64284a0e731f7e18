#include "models/layers/latent_attention.hpp"

#include <cmath>
#include <vector>

#include "ir/constant_values.hpp"
#include "ir/ops/head_linear.hpp"
#include "models/layers/projections.hpp"

namespace pestle::models {
namespace {

/// transformers gives the two inner norms this, whatever the config says.
constexpr float latent_epsilon = 1e-6F;

/// Of a matrix whose rows go head by head, those at `places` in each head.
std::vector<Value> rows_of_each_head(const Value& matrix, std::int64_t heads, Range places) {
  std::vector<Value> parts;
  parts.reserve(heads);
  for (std::int64_t head = 0; head < heads; ++head)
    parts.push_back(submatrix(matrix, shifted(places, head * matrix->shape.rows.count / heads),
                              {0, matrix->shape.columns}));
  return parts;
}

}  // namespace

LatentAttention::LatentAttention(const Transformer& model)
    : model_(model),
      latent_(model.config.size("kv_lora_rank")),
      still_(model.config.size("qk_nope_head_dim")),
      turning_(model.config.size("qk_rope_head_dim")),
      value_size_(model.config.size("v_head_dim")),
      has_bias_(model.config.get<bool>("attention_bias", false)),
      rotate_(model.config, turning_, {.interleaved = model.config.get<bool>("rope_interleave", false)}) {}

Value LatentAttention::project_queries(const Value& x, const Weights& w) const {
  const std::int64_t columns = model_.heads * (still_ + turning_);
  if (!model_.config.has("q_lora_rank")) return dense(x, w["q_proj"], columns, no_bias);
  const Value narrow = dense(x, w["q_a_proj"], model_.config.size("q_lora_rank"), has_bias_);
  return dense(rms_norm(narrow, w["q_a_layernorm"], latent_epsilon), w["q_b_proj"], columns, no_bias);
}

Value LatentAttention::operator()(const Value& x, const Weights& w, int layer) const {
  const std::int64_t heads = model_.heads;
  std::vector<Value> for_queries;
  std::vector<Value> for_results;
  // GGUF has the two halves apart, and the first already transposed.
  if (w["k_b_proj"].has("weight")) {
    for_queries =
        rows_of_each_head(w["k_b_proj"].matrix("weight", heads * latent_, still_), heads, {0, latent_});
    for_results = rows_of_each_head(w["v_b_proj"].matrix("weight", heads * value_size_, latent_), heads,
                                    {0, value_size_});
  } else {
    const Value both = w["kv_b_proj"].matrix("weight", heads * (still_ + value_size_), latent_);
    for (const Value& keys : rows_of_each_head(both, heads, {0, still_}))
      for_queries.push_back(transpose(keys));
    for_results = rows_of_each_head(both, heads, {still_, still_ + value_size_});
  }

  const auto [latent, turning] =
      split_columns(dense(x, w["kv_a_proj_with_mqa"], latent_ + turning_, has_bias_), latent_, turning_);
  const Value shared = ir::join({rms_norm(latent, w["kv_a_layernorm"], latent_epsilon), rotate_(turning)});
  const Value queries =
      ir::head_linear(rotate_(project_queries(x, w), still_), for_queries, {.keeps_rest = true});
  const auto scale = static_cast<float>(rotate_.score_gain() / std::sqrt(still_ + turning_));
  // The keys serve as the values too. What their turning columns add to a result is not read.
  const Value attended = ir::attention(queries, shared, shared, {layer, latent_ + turning_, scale});
  return dense(ir::head_linear(attended, for_results), w["o_proj"], model_.width, has_bias_);
}

}  // namespace pestle::models
