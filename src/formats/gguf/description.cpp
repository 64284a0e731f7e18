#include "formats/gguf/description.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace pestle::gguf {
namespace {

constexpr std::int64_t max_blocks = 1024;
constexpr std::int64_t max_rope_factors = 4096;

}  // namespace

Description::Description(const Header& header, const Tensors& tensors)
    : metadata_(header.metadata()), tensors_(tensors), architecture_(find_architecture(metadata_)) {
  const std::int64_t blocks = size("block_count");
  if (blocks > max_blocks)
    metadata_.reject(key("block_count"), fmt::format("is over the limit of {}", max_blocks));
  const std::int64_t guessing = find<std::int64_t>("nextn_predict_layers").value_or(0);
  if (guessing < 0 || guessing >= blocks) metadata_.reject(key("nextn_predict_layers"), "leaves no layer");
  layers_ = static_cast<int>(blocks - guessing);
}

std::string Description::key(std::string_view name) const {
  return fmt::format("{}.{}", architecture_.name, name);
}

std::int64_t Description::kv_heads() const {
  // A list has 0 for the layers that do not attend.
  const auto listed =
      find<std::vector<std::int64_t>>("attention.head_count_kv").value_or(std::vector{heads()});
  const std::int64_t most = listed.empty() ? 0 : std::ranges::max(listed);
  const bool varies =
      std::ranges::any_of(listed, [&](std::int64_t each) { return each != 0 && each != most; });
  if (most > INT32_MAX || most < 0 || (varies && !architecture_.has(Architecture::varies_heads)))
    metadata_.reject(key("attention.head_count_kv"), "must be one count for all the layers that attend");
  return most > 0 ? most : heads();
}

bool Description::has_in_layer(int layer, std::string_view tensor) const {
  return has(fmt::format("blk.{}.{}", layer, tensor));
}

std::int64_t Description::rows(std::string_view tensor) const {
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end()) return 0;
  const std::vector<std::int64_t>& shape = found->second.shape;
  return shape.size() == 1 ? 1 : shape[shape.size() - 2];
}

std::int64_t Description::rows_in_layers(std::string_view tensor) const {
  for (int layer = 0; layer < layers_; ++layer) {
    if (const std::int64_t count = rows(fmt::format("blk.{}.{}", layer, tensor)); count > 0) return count;
  }
  return 0;
}

std::vector<float> Description::rope_factors(std::string_view tensor) const {
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end()) return {};
  const Tensor& stored = found->second;
  if (stored.rows.type->name != "F32" || stored.shape.size() != 1 || stored.shape[0] > max_rope_factors)
    fail("{}: tensor \"{}\" must be a short vector of F32", stored.file->path().string(), tensor);
  std::vector<float> factors(stored.shape[0]);
  std::memcpy(factors.data(), stored.data, factors.size() * sizeof(float));
  return factors;
}

Json Description::rope() const {
  Json rope{{"rope_theta", find<double>("rope.freq_base").value_or(10000)}};
  const auto factor =
      find<double>("rope.scaling.factor").value_or(find<double>("rope.scale_linear").value_or(0));
  std::string kind = find<std::string>("rope.scaling.type").value_or("linear");
  if (kind == "linear" && (factor == 0 || factor == 1)) kind = "none";
  if (factor != 0) rope["factor"] = factor;
  copy<std::int64_t>("rope.scaling.original_context_length", rope, "original_max_position_embeddings");
  if (has("rope_factors_long.weight")) {
    kind = "longrope";
    rope["long_factor"] = rope_factors("rope_factors_long.weight");
    rope["short_factor"] = rope_factors("rope_factors_short.weight");
    copy<double>("rope.scaling.attn_factor", rope, "attention_factor");
  } else if (has("rope_freqs.weight")) {
    if (kind != "none") metadata_.reject(key("rope.scaling.type"), "cannot be combined with \"rope_freqs\"");
    kind = "divided";
    rope["divisors"] = rope_factors("rope_freqs.weight");
  }
  // The converter also writes this key for `attn_factor`, which transformers ignores, and which is under 1.
  if (find<double>("rope.scaling.yarn_attn_factor") >= 1)
    copy<double>("rope.scaling.yarn_attn_factor", rope, "attention_factor");
  copy<double>("rope.scaling.yarn_beta_fast", rope, "beta_fast");
  copy<double>("rope.scaling.yarn_beta_slow", rope, "beta_slow");
  copy<bool>("rope.scaling.yarn_truncate", rope, "truncate");
  rope["rope_type"] = kind == "none" ? "default" : kind;
  // Rounded up, since the share is turned back into columns by rounding down.
  const double share =
      static_cast<double>(size("rope.dimension_count", head_size())) / static_cast<double>(head_size());
  rope["partial_rotary_factor"] = std::nextafter(share, 1.0);
  return rope;
}

void Description::add_pooling(Json& config) const {
  const std::int64_t type = find<std::int64_t>("pooling_type").value_or(0);
  if (type < 0 || type > 3) {
    metadata_.reject(key("pooling_type"),
                     fmt::format("is {}; a reranker or a classifier runs only from its safetensors", type));
  }
  if (type != 0) config["pooling"] = {{"pooling_mode", type == 1 ? "mean" : type == 2 ? "cls" : "lasttoken"}};
}

Json Description::config() const {
  Json config{{"model_type", architecture_.model_type},
              {"vocab_size", rows("token_embd.weight")},
              {"hidden_size", width()},
              {"num_hidden_layers", layers_},
              {"num_attention_heads", heads()},
              {"num_key_value_heads", kv_heads()},
              {"head_dim", head_size()},
              {"max_position_embeddings", size("context_length")},
              {"tie_word_embeddings", !has("output.weight")},
              {"attention_bias", rows_in_layers("attn_q.bias") + rows_in_layers("attn_qkv.bias") > 0},
              {"mlp_bias", rows_in_layers("ffn_up.bias") > 0},
              {"rope_parameters", rope()}};
  if (!has("token_embd.weight")) metadata_.reject("token_embd.weight", "is not among the file's tensors");
  if (const std::int64_t inner = rows_in_layers("ffn_up.weight"); inner > 0)
    config["intermediate_size"] = inner;
  if (const std::int64_t inner =
          std::max(rows_in_layers("ffn_up_exps.weight"), rows_in_layers("ffn_gate_up_exps.weight") / 2);
      inner > 0)
    config["moe_intermediate_size"] = inner;
  config["num_experts"] = find<std::int64_t>("expert_count").value_or(0);
  copy<std::int64_t>("expert_used_count", config, "num_experts_per_tok");
  copy<double>("attention.layer_norm_rms_epsilon", config, "rms_norm_eps");
  copy<bool>("attention.causal", config, "is_causal");
  add_pooling(config);
  architecture_.configure(*this, config);
  return config;
}

}  // namespace pestle::gguf
