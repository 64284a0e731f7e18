#include "formats/weight_files.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/json.hpp"
#include "formats/paths.hpp"

namespace pestle {
namespace {

/// Weights that Pestle does not load, known by the two ends of a file's name.
struct OtherWeights {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view description;
};

constexpr std::string_view pickled = "pickled PyTorch weights, which can run code and are never opened";

constexpr auto other_weights = std::to_array<OtherWeights>({
    {"consolidated", ".safetensors", "weights in Mistral's own layout"},
    {"consolidated", ".safetensors.index.json", "weights in Mistral's own layout"},
    {"adapter_", ".safetensors", "an adapter without its base model"},
    {"pytorch_model", ".bin", pickled},
    {"pytorch_model", ".bin.index.json", pickled},
    {"", ".pth", pickled},
    {"", ".pt", pickled},
    {"", ".ckpt", pickled},
    {"", ".gguf", "GGUF weights; name that file, or on the Hub add its tag, as in owner/name:Q4_K_M"},
    {"", ".onnx", "an ONNX model"},
    {"", ".h5", "TensorFlow weights"},
    {"", ".msgpack", "Flax weights"},
    {"", ".bin", "weights in another format"},
});

/// Hidden files are not weights: macOS leaves a `._NAME` beside each file that it copies.
bool matches(std::string_view name, std::string_view prefix, std::string_view suffix) {
  return name.starts_with(prefix) && name.ends_with(suffix) && !name.starts_with('.');
}

std::vector<std::string> candidates(const std::vector<std::string>& names, std::string_view suffix) {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    const auto is_this_kind = [&](const OtherWeights& kind) {
      return matches(name, kind.prefix, kind.suffix);
    };
    if (matches(name, "", suffix) && std::ranges::none_of(other_weights, is_this_kind)) found.push_back(name);
  }
  return found;
}

bool is_one_of_several_shards(std::string_view name) {
  return name.find("-of-0") != std::string_view::npos && !name.ends_with("-of-00001.safetensors");
}

std::string describe_weights(const std::vector<std::string>& names) {
  const std::vector<std::string> files = candidates(names, ".safetensors");
  if (const auto shard = std::ranges::find_if(files, is_one_of_several_shards); shard != files.end()) {
    return fmt::format("found the shard {}, but no {}", *shard, shard_index_name);
  }
  if (files.size() > 1) return fmt::format("found {} and {}, but no index to choose by", files[0], files[1]);
  for (const auto& [prefix, suffix, description] : other_weights) {
    for (const std::string& name : names) {
      if (matches(name, prefix, suffix)) return fmt::format("found {} ({})", name, description);
    }
  }
  return "found no weights";
}

}  // namespace

std::optional<std::string> choose_weights(const std::vector<std::string>& names) {
  // The order is that of transformers.
  for (const std::string_view standard : {weights_name, shard_index_name}) {
    if (std::ranges::find(names, standard) != names.end()) return std::string(standard);
  }
  if (const auto indexes = candidates(names, ".safetensors.index.json"); indexes.size() == 1)
    return indexes[0];
  const std::vector<std::string> files = candidates(names, ".safetensors");
  if (files.size() == 1 && !is_one_of_several_shards(files[0])) return files[0];
  return std::nullopt;
}

std::optional<std::string> named_weights(const Config& config) {
  constexpr std::string_view key = "transformers_weights";
  const std::optional<std::string> name = config.find<std::string>(key);
  if (!name) return std::nullopt;
  if (!stays_inside(*name) || !(name->ends_with(".safetensors") || is_shard_index(*name))) {
    config.reject(
        key,
        fmt::format("is \"{}\", but must be a safetensors file or index inside the model's folder", *name));
  }
  return std::filesystem::path(*name).lexically_normal();
}

std::string explain_lack_of_weights(const std::vector<std::string>& names) {
  return fmt::format(
      "{}; Pestle supports safetensors weights as transformers' save_pretrained() writes them: "
      "{}, or shards with {}",
      describe_weights(names), weights_name, shard_index_name);
}

ShardIndex read_shard_index(const std::filesystem::path& path) {
  const Json root = read_json_file(path);
  const auto weight_map = root.find("weight_map");
  if (weight_map == root.end() || !weight_map->is_object() || weight_map->empty()) {
    fail("{}: \"weight_map\" must be an object that gives each tensor's file", path.string());
  }
  ShardIndex index;
  for (const auto& [tensor, file] : weight_map->get_ref<const Json::object_t&>()) {
    const auto* name = file.get_ptr<const std::string*>();
    if (name == nullptr) fail("{}: the shard of tensor \"{}\" must be a file name", path.string(), tensor);
    if (!stays_inside(*name)) {
      fail("{}: the shard {} of tensor \"{}\" is not a file inside the model's folder", path.string(),
           file.dump(), tensor);
    }
    index.shards[*name].push_back(tensor);
  }
  if (const auto metadata = root.find("metadata"); metadata != root.end()) {
    const auto total = metadata->find("total_size");
    if (total != metadata->end() && total->is_number_unsigned())
      index.total_bytes = total->get<std::uint64_t>();
  }
  return index;
}

}  // namespace pestle
