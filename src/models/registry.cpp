#include "models/registry.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "formats/coded_tensors.hpp"
#include "formats/foreign/methods.hpp"
#include "models/decoders/families.hpp"
#include "models/encoder_decoders/encoder_decoder.hpp"
#include "models/encoders/families.hpp"

namespace pestle::models {
namespace {

struct Family {
  std::string_view model_type;
  Decoder (*build)(const Source&);
};

constexpr auto families = std::to_array<Family>({
    {"bart", bart},
    {"deepseek_v3", deepseek_v3},
    {"gemma3", gemma3},
    {"gemma3_text", gemma3_text},
    {"gemma4", gemma4},
    {"gemma4_text", gemma4_text},
    {"glm4_moe_lite", glm4_moe_lite},
    {"gpt2", gpt2},
    {"gpt_oss", gpt_oss},
    {"granite", granite},
    {"granitemoehybrid", granite_hybrid},
    {"idefics3", idefics3},
    {"lfm2", lfm2},
    {"lfm2_moe", lfm2_moe},
    {"lfm3", lfm3},
    {"llama", llama},
    {"ministral", mistral},  // What transformers calls a Mistral with `layer_types` when it saves it.
    {"ministral3", ministral3},
    {"mistral", mistral},
    {"mistral3", mistral3},
    {"phi3", phi3},
    {"qwen2", qwen2},
    {"qwen3", qwen3},
    {"qwen3_5", qwen3_5},
    {"qwen3_5_moe", qwen3_5_moe},
    {"qwen3_5_moe_text", qwen3_5_moe_text},
    {"qwen3_5_text", qwen3_5_text},
    {"qwen3_moe", qwen3_moe},
    {"qwen3_next", qwen3_next},
    {"qwen3_vl", qwen3_vl},
    {"qwen3_vl_text", qwen3_vl_text},
    {"smollm3", smollm3},
    {"smolvlm", idefics3},
    {"t5", t5},
    {"whisper", whisper},
});

struct EncoderFamily {
  std::string_view model_type;
  EncoderBody (*build)(const Config&, const Weights&, const TaskHead&);
};

constexpr auto encoder_families = std::to_array<EncoderFamily>({
    {"bert", bert},
    {"distilbert", distilbert},
    {"modernbert", modernbert},
    {"mpnet", mpnet},
    {"nomic_bert", nomic_bert},
    {"roberta", roberta},
    {"xlm-roberta", roberta},
});

const EncoderFamily* find_encoder_family(const Config& config) {
  return std::ranges::find(encoder_families, config.get<std::string>("model_type"),
                           &EncoderFamily::model_type);
}

const Family& find_family(const Config& config) {
  const auto model_type = config.get<std::string>("model_type");
  std::vector<std::string_view> known;
  for (const Family& family : families) {
    known.push_back(family.model_type);
    if (family.model_type == model_type) return family;
  }
  if (is_encoder_family(config)) {
    config.reject("model_type",
                  fmt::format("is \"{}\", an encoder, which generates no text; use `pestle "
                              "embed`, `pestle rerank` or `pestle classify`, or load it as an Encoder",
                              model_type));
  }
  for (const EncoderFamily& family : encoder_families) known.push_back(family.model_type);
  config.reject("model_type", fmt::format("is \"{}\", which is not supported; supported types are {}",
                                          model_type, fmt::join(known, ", ")));
}

/// Older transformers saved these derived tables beside the weights.
bool is_saved_buffer(std::string_view name) {
  constexpr std::array endings{".attn.bias",   ".masked_bias", "inv_freq",
                               "position_ids", ".cos_cached",  ".sin_cached"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace

void report_leftovers(const TensorMap& tensors, const std::set<std::string>& used, const Observer& observer) {
  constexpr std::size_t most_named = 8;
  std::vector<std::string_view> leftovers;
  for (const auto& [name, tensor] : tensors) {
    if (!used.contains(name) && !is_saved_buffer(name) && !name.starts_with(own_tensor_prefix))
      leftovers.push_back(name);
  }
  if (leftovers.empty()) return;
  const std::string rest =
      leftovers.size() > most_named ? fmt::format(" and {} more", leftovers.size() - most_named) : "";
  leftovers.resize(std::min(leftovers.size(), most_named));
  observer.warn(
      fmt::format("the model that config.json describes does not use these tensors of the checkpoint: {}{}",
                  fmt::join(leftovers, ", "), rest));
}

bool is_encoder_family(const Config& config) { return find_encoder_family(config) != encoder_families.end(); }

void require_supported(const Config& config) {
  foreign::require_supported_method(config);
  if (!is_encoder_family(config)) find_family(config);
}

EncoderBody build_encoder_body(const Config& config, const TensorMap& tensors, const TaskHead& head,
                               const Observer& observer) {
  std::set<std::string> used;
  EncoderBody body = find_encoder_family(config)->build(config, Weights(tensors, used), head);
  report_leftovers(tensors, used, observer);
  return body;
}

Decoder build_decoder(const Config& config, const TensorMap& tensors, const Observer& observer,
                      bool takes_pictures) {
  std::set<std::string> used;
  Decoder decoder = find_family(config).build(
      {.config = config, .root = Weights(tensors, used), .takes_pictures = takes_pictures});
  report_leftovers(tensors, used, observer);
  return decoder;
}

}  // namespace pestle::models
