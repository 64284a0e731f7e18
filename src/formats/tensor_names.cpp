#include "formats/tensor_names.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "formats/fused_experts.hpp"

namespace pestle {
namespace {

/// For the names that hold `module`, and end in `published`.
struct Renaming {
  std::string_view module;
  std::string_view published;
  std::string_view standard;
};

constexpr auto renamings = std::to_array<Renaming>({
    // Granite.
    {".block_sparse_moe.", ".input_linear.weight", ".experts.gate_up_proj"},
    {".block_sparse_moe.", ".output_linear.weight", ".experts.down_proj"},
    {".block_sparse_moe.", ".router.layer.weight", ".router.weight"},
    // LFM.
    {".feed_forward.experts.", ".w1.weight", ".gate_proj.weight"},
    {".feed_forward.experts.", ".w3.weight", ".up_proj.weight"},
    {".feed_forward.experts.", ".w2.weight", ".down_proj.weight"},
    {".self_attn.", ".gate_proj.weight", ".g_proj.weight"},
});

const Renaming* find_renaming(std::string_view name) {
  const auto* found = std::ranges::find_if(renamings, [&](const Renaming& each) {
    return name.ends_with(each.published) && name.find(each.module) != std::string_view::npos;
  });
  return found == renamings.end() ? nullptr : found;
}

}  // namespace

std::string standard_name(std::string_view name) {
  const Renaming* renaming = find_renaming(name);
  if (renaming == nullptr) return std::string(name);
  name.remove_suffix(renaming->published.size());
  return std::string(name).append(renaming->standard);
}

void standardize_names(TensorMap& tensors) {
  for (auto next = tensors.begin(); next != tensors.end();) {
    const auto current = next++;
    if (find_renaming(current->first) == nullptr) continue;
    auto entry = tensors.extract(current);
    const std::string published = std::exchange(entry.key(), standard_name(entry.key()));
    if (const auto placed = tensors.insert(std::move(entry)); !placed.inserted) {
      fail("{}: tensor \"{}\" is saved twice: also as \"{}\"", placed.position->second.file->path().string(),
           placed.position->first, published);
    }
  }
  split_fused_experts(tensors);
}

}  // namespace pestle
