// A GGUF model's files. A large one is split, and its first shard has the metadata.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/coded_matrix.hpp"
#include "formats/gguf/header.hpp"

namespace pestle::gguf {

/// The names of all the shards, from that of any one: `NAME-00001-of-00003.gguf` and so on. A name of another
/// form stands alone.
std::vector<std::string> shard_names(std::string_view name);

/// A tensor's blocks, and what has to be done to them to get the checkpoint's tensor back.
struct Tensor {
  std::vector<std::int64_t> shape;
  BlockRows rows;
  const std::byte* data = nullptr;
  std::shared_ptr<const MappedFile> file;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// The tensors of all the shards. Throws for a type that Pestle cannot read.
Tensors read_shards(const Header& first);

/// Throws unless it is a model's only file or its first shard.
Header read_first_shard(const std::filesystem::path& path);

}  // namespace pestle::gguf
