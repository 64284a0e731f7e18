#include "formats/gguf/model.hpp"

#include <nlohmann/json.hpp>

#include "formats/gguf/checkpoint_tensors.hpp"
#include "formats/gguf/description.hpp"
#include "formats/gguf/vocabulary.hpp"
#include "formats/paths.hpp"

namespace pestle::gguf {
namespace {

void add_generation_settings(const Header& header, Json& config) {
  const TokenList tokens(header);
  if (const std::optional<TokenId> id = tokens.named("bos")) config["bos_token_id"] = *id;
  config["eos_token_id"] = tokens.end_ids();
  for (const auto& [stored, own] : {std::pair{"temp", "temperature"},
                                    {"top_p", "top_p"},
                                    {"min_p", "min_p"},
                                    {"penalty_repeat", "repetition_penalty"}}) {
    if (const auto value = header.metadata().find<double>(std::string("general.sampling.") + stored))
      config[own] = *value;
  }
  if (const auto value = header.metadata().find<std::int64_t>("general.sampling.top_k"))
    config["top_k"] = *value;
  // The converter leaves `do_sample` out, and a model that has these settings means to use them.
  if (config.contains("temperature") || config.contains("top_p") || config.contains("top_k"))
    config["do_sample"] = config.value("temperature", 1.0) > 0;
  for (const double id : header.numbers("tokenizer.ggml.suppress_tokens")) {
    if (id >= 0 && id < static_cast<double>(tokens.texts.size()))
      config["suppress_tokens"].push_back(static_cast<TokenId>(id));
  }
}

}  // namespace

bool is_model_file(const std::filesystem::path& model) { return is_file(model); }

std::string config_text(const std::filesystem::path& model) {
  const Header header = read_first_shard(model);
  find_architecture(header.metadata());  // That refusal comes before one of a type.
  const Tensors tensors = read_shards(header);
  Json config = Description(header, tensors).config();
  add_generation_settings(header, config);
  header.file()->require_unchanged();
  return config.dump();
}

TensorMap read_tensors(const std::filesystem::path& model) {
  const Header header = read_first_shard(model);
  const Tensors tensors = read_shards(header);
  return checkpoint_tensors(Description(header, tensors), tensors);
}

}  // namespace pestle::gguf
