#include "formats/adapter/names.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "formats/tensor_names.hpp"

namespace pestle::adapter {
namespace {

constexpr auto wrappers = std::to_array<std::string_view>({"base_model.", "model.", "language_model.",
                                                           "transformer.", "bert.", "roberta.", "distilbert.",
                                                           "mpnet.", "nomic_bert.", "auto_model.", "0."});

bool is_for_images(std::string_view bare) {
  return bare.starts_with("vision_tower.") || bare.starts_with("multi_modal_projector.") ||
         bare.starts_with("visual.");
}

/// The first BERT checkpoints have other words for a norm's weight and bias.
std::string with_modern_ending(std::string_view name) {
  const std::string module(name.substr(0, name.rfind('.') + 1));
  if (name.ends_with("LayerNorm.gamma")) return module + "weight";
  return name.ends_with("LayerNorm.beta") ? module + "bias" : std::string(name);
}

}  // namespace

std::string_view bare_name(std::string_view name) {
  while (true) {
    const auto* wrapper = std::ranges::find_if(wrappers, [&](auto each) { return name.starts_with(each); });
    if (wrapper == wrappers.end()) return name;
    name.remove_prefix(wrapper->size());
  }
}

bool has_ending(std::string_view name, std::string_view ending) {
  return name.ends_with(ending) &&
         (name.size() == ending.size() || name[name.size() - ending.size() - 1] == '.');
}

bool is_token_table(std::string_view name) {
  const std::string_view bare = bare_name(name);
  const std::string_view module = bare.substr(0, bare.find('.'));
  return module == "embed_tokens" || module == "wte" || module == "lm_head";
}

bool has_row_for_each_token(std::string_view name) {
  const std::string_view bare = bare_name(name);
  return bare == "embeddings.word_embeddings.weight" || bare == "embeddings.tok_embeddings.weight" ||
         (is_token_table(bare) && bare.substr(bare.find('.') + 1) == "weight");
}

std::optional<std::int64_t> layer_of(std::string_view name) {
  const char* const end = name.data() + name.size();
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    std::int64_t number = 0;
    const auto [rest, error] = std::from_chars(name.data() + dot + 1, end, number);
    if (error == std::errc() && rest != end && *rest == '.') return number;
  }
  return std::nullopt;
}

TensorIndex::TensorIndex(TensorMap& tensors, bool changes_tables) {
  if (changes_tables) name_tied_tables(tensors);
  for (auto& [name, tensor] : tensors) {
    by_name_.emplace(with_modern_ending(bare_name(name)), &tensor);
    sees_images_ = sees_images_ || is_for_images(bare_name(name));
  }
}

void TensorIndex::name_tied_tables(TensorMap& tensors) {
  const auto find_bare = [&](std::string_view name) {
    return std::ranges::find_if(tensors, [&](const auto& entry) { return bare_name(entry.first) == name; });
  };
  // A decoder's embedding is named beside its final norm.
  auto norm = find_bare("norm.weight");
  if (norm == tensors.end()) norm = find_bare("embedding_norm.weight");
  if (norm == tensors.end()) norm = find_bare("ln_f.weight");
  if (norm == tensors.end()) return;
  const std::string body = norm->first.substr(0, norm->first.size() - bare_name(norm->first).size());
  const std::string embedding =
      body + (norm->first.ends_with("ln_f.weight") ? "wte.weight" : "embed_tokens.weight");
  const auto saved_head = find_bare("lm_head.weight");
  const std::string head = saved_head == tensors.end() ? "lm_head.weight" : saved_head->first;
  if (tensors.contains(embedding) == tensors.contains(head)) return;
  const StoredTensor table = tensors.at(tensors.contains(head) ? head : embedding);
  tied_embedding_ = &(tensors[embedding] = table);
  tied_head_ = &(tensors[head] = table);
}

StoredTensor* TensorIndex::find(std::string_view name) const {
  const auto found = by_name_.find(standard_name(bare_name(name)));
  return found == by_name_.end() ? nullptr : found->second;
}

StoredTensor* TensorIndex::tied_to(const StoredTensor& tensor) const {
  if (&tensor == tied_embedding_) return tied_head_;
  return &tensor == tied_head_ ? tied_embedding_ : nullptr;
}

bool TensorIndex::is_idle(std::string_view name) const {
  const std::string_view bare = bare_name(name);
  // transformers makes up a pooler for an encoder that was saved without one.
  if (bare.starts_with("pooler.")) return find("pooler.dense.weight") == nullptr;
  // Qwen's head that predicts several tokens at once is `mtp`.
  return bare.starts_with("mtp.") || (sees_images_ && is_for_images(bare));
}

}  // namespace pestle::adapter
