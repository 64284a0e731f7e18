#include "formats/fused_experts.hpp"

#include <fmt/ranges.h>

#include "base/error.hpp"

namespace pestle {
namespace {

/// Each expert's rows are those of `projections` in turn. In gpt-oss, its columns take turns among them.
void split(TensorMap& tensors, const std::string& name, const std::vector<std::string_view>& projections) {
  const StoredTensor fused = std::move(tensors.extract(name).mapped());
  const std::int64_t kinds = std::ssize(projections);
  const bool is_interleaved = tensors.contains(name + "_bias");
  const std::size_t side = is_interleaved ? 1 : 0;
  if (fused.shape.size() != 3 || fused.bytes.empty() || fused.shape[1 + side] % kinds != 0 ||
      fused.shape[0] > max_experts) {
    fail("{}: tensor \"{}\" has shape {}, which is not that of {} for each of 1 to {} experts",
         fused.file->path().string(), name, fused.shape, fmt::join(projections, " and "), max_experts);
  }
  const std::size_t bytes = fused.bytes.size() / (fused.shape[0] * kinds);
  StoredTensor part = fused;
  part.shape = {fused.shape[1], fused.shape[2]};
  part.shape[side] /= kinds;
  part.column_step = is_interleaved ? kinds : 1;
  for (std::int64_t index = 0; index < fused.shape[0] * kinds; ++index) {
    const std::string own_name = fmt::format("{}.{}.{}.weight", name.substr(0, name.rfind('.')),
                                             index / kinds, projections[index % kinds]);
    part.bytes = is_interleaved ? fused.bytes.subspan(index / kinds * kinds * bytes, kinds * bytes)
                                      .subspan(index % kinds * bytes / (part.shape[0] * part.shape[1]))
                                : fused.bytes.subspan(index * bytes, bytes);
    if (!tensors.emplace(own_name, part).second)
      fail("{}: tensor \"{}\" is saved twice: alone, and in \"{}\"", fused.file->path().string(), own_name,
           name);
  }
}

}  // namespace

void split_fused_experts(TensorMap& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(".experts.gate_up_proj") || name.ends_with(".experts.down_proj"))
      names.push_back(name);
  }
  for (const std::string& name : names) {
    if (name.ends_with(".down_proj")) {
      split(tensors, name, {"down_proj"});
    } else {
      split(tensors, name, {"gate_proj", "up_proj"});
    }
  }
}

}  // namespace pestle
