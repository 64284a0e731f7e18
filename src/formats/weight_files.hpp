// Which of a model's files hold its weights, whether they are in a folder or on the Hub.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.hpp"

namespace pestle {

inline constexpr std::string_view weights_name = "model.safetensors";
inline constexpr std::string_view shard_index_name = "model.safetensors.index.json";

/// The file or the index that config.json's `transformers_weights` names, which overrules any other.
std::optional<std::string> named_weights(const Config& config);

/// The safetensors file or the shard index to load, among the names of a model's files.
std::optional<std::string> choose_weights(const std::vector<std::string>& names);

/// Where `choose_weights` finds nothing: says what there is instead, and what Pestle reads.
std::string explain_lack_of_weights(const std::vector<std::string>& names);

inline bool is_shard_index(std::string_view name) { return name.ends_with(".safetensors.index.json"); }

struct ShardIndex {
  /// The tensors to take from each shard. A shard's name never leaves the model's folder.
  std::map<std::string, std::vector<std::string>> shards;
  /// Of all tensors, where the index says.
  std::optional<std::uint64_t> total_bytes;
};

ShardIndex read_shard_index(const std::filesystem::path& path);

}  // namespace pestle
