#include "models/registry.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "models/families.hpp"

namespace pestle::models {
namespace {

struct Family {
  std::string_view model_type;
  Decoder (*build)(const Config&, const Weights&);
};

constexpr std::array families{Family{"gpt2", gpt2}, Family{"llama", llama}};

const Family& find_family(const Config& config) {
  refuse_quantized_checkpoint(config);
  const auto model_type = config.get<std::string>("model_type");
  std::vector<std::string_view> known;
  for (const Family& family : families) {
    if (family.model_type == model_type) return family;
    known.push_back(family.model_type);
  }
  config.reject("model_type", fmt::format("is \"{}\", which is not supported; supported types are {}",
                                          model_type, fmt::join(known, ", ")));
}

/// Older transformers saved these derived tables beside the weights.
bool is_saved_buffer(std::string_view name) {
  constexpr std::array endings{".attn.bias",   ".masked_bias", "inv_freq",
                               "position_ids", ".cos_cached",  ".sin_cached"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

void report_leftovers(const TensorMap& tensors, const std::set<std::string>& used, const Observer& observer) {
  constexpr std::size_t most_named = 8;
  std::vector<std::string_view> leftovers;
  for (const auto& [name, tensor] : tensors) {
    if (!used.contains(name) && !is_saved_buffer(name)) leftovers.push_back(name);
  }
  if (leftovers.empty()) return;
  const std::string rest =
      leftovers.size() > most_named ? fmt::format(" and {} more", leftovers.size() - most_named) : "";
  leftovers.resize(std::min(leftovers.size(), most_named));
  observer.warn(
      fmt::format("the model that config.json describes does not use these tensors of the checkpoint: {}{}",
                  fmt::join(leftovers, ", "), rest));
}

}  // namespace

void require_supported(const Config& config) { find_family(config); }

Decoder build_decoder(const Config& config, const TensorMap& tensors, const Observer& observer) {
  std::set<std::string> used;
  Decoder decoder = find_family(config).build(config, Weights(tensors, used));
  report_leftovers(tensors, used, observer);
  return decoder;
}

}  // namespace pestle::models
