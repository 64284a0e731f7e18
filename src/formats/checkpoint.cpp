#include "formats/checkpoint.hpp"

#include <algorithm>
#include <string_view>

#include "base/coded_matrix.hpp"
#include "base/error.hpp"
#include "formats/coded_tensors.hpp"
#include "formats/foreign/methods.hpp"
#include "formats/gguf/model.hpp"
#include "formats/paths.hpp"
#include "formats/safetensors.hpp"
#include "formats/tensor_names.hpp"
#include "formats/weight_files.hpp"

namespace pestle {
namespace {

void require_every_shard(const std::filesystem::path& folder, const std::filesystem::path& index_path,
                         const ShardIndex& index) {
  std::vector<std::filesystem::path> missing;
  std::uint64_t present_bytes = 0;
  for (const auto& [name, tensors] : index.shards) {
    const std::filesystem::path shard = folder / name;
    std::error_code error;
    const std::uint64_t size = std::filesystem::file_size(shard, error);
    if (!error) present_bytes += size;
    if (error == std::errc::no_such_file_or_directory) missing.push_back(shard);
  }
  if (missing.empty()) return;
  fail(
      "{}: this shard is missing: {} lists {} shards{}, and the folder has {} with {} bytes; download it "
      "again",
      missing.front().string(), index_path.filename().string(), index.shards.size(),
      index.total_bytes ? fmt::format(" with {} bytes of tensors", *index.total_bytes) : "",
      index.shards.size() - missing.size(), present_bytes);
}

/// Wherever the index is, it names the shards from the model's folder.
TensorMap open_shards(const std::filesystem::path& folder, const std::filesystem::path& index_path) {
  const ShardIndex index = read_shard_index(index_path);
  require_every_shard(folder, index_path, index);
  TensorMap tensors;
  for (const auto& [file, names] : index.shards) {
    const std::filesystem::path path = folder / file;
    TensorMap shard = read_safetensors(path);
    for (const std::string& name : names) {
      if (!shard.contains(name)) {
        fail("{}: tensor \"{}\" is missing, though {} places it here", path.string(), name,
             index_path.filename().string());
      }
      tensors.insert(shard.extract(name));
    }
  }
  return tensors;
}

std::string find_weights_in(const std::filesystem::path& folder, const Config& config) {
  if (const std::optional<std::string> named = named_weights(config)) {
    if (!is_listed(folder / *named))
      config.reject("transformers_weights", fmt::format("is \"{}\", and there is no such file", *named));
    return *named;
  }
  const std::vector<std::string> names = list_folder(folder);
  const std::optional<std::string> chosen = choose_weights(names);
  if (!chosen) fail("{}: {}", folder.string(), explain_lack_of_weights(names));
  return *chosen;
}

}  // namespace

MatrixView view_of(const StoredTensor& tensor) {
  const std::byte* const data =
      tensor.values ? std::as_bytes(std::span(*tensor.values)).data() : tensor.bytes.data();
  const std::int64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  return {tensor.type.value(),
          data,
          tensor.shape.size() > 1 ? tensor.shape[0] : 1,
          columns,
          columns * tensor.column_step,
          tensor.column_step};
}

bool has_foreign_codes(const TensorMap& tensors) {
  return std::ranges::any_of(tensors, [](const auto& entry) {
    return entry.second.coded && entry.second.coded->coding.is_foreign();
  });
}

std::string read_model_config_text(const std::filesystem::path& model) {
  return gguf::is_model_file(model) ? gguf::config_text(model) : read_json_text(model / "config.json");
}

Config read_model_config(const std::filesystem::path& model) {
  return Config::parse(read_model_config_text(model),
                       gguf::is_model_file(model) ? model : model / "config.json");
}

TensorMap open_checkpoint(const std::filesystem::path& folder) {
  if (gguf::is_model_file(folder)) return gguf::read_tensors(folder);
  const Config config = Config::read_if_present(folder / "config.json");
  const std::string weights = find_weights_in(folder, config);
  TensorMap tensors =
      is_shard_index(weights) ? open_shards(folder, folder / weights) : read_safetensors(folder / weights);
  foreign::join_parts(config, tensors);
  standardize_names(tensors);
  if (read_coded_bits(config)) join_coded_parts(tensors);
  return tensors;
}

}  // namespace pestle
