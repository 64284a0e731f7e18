#include "formats/gguf/shards.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "formats/gguf/block_types.hpp"
#include "formats/paths.hpp"

namespace pestle::gguf {
namespace {

constexpr std::int64_t max_shards = 4096;

void add_tensors(const Header& shard, Tensors& tensors) {
  const std::string origin = shard.file()->path().string();
  for (const ListedTensor& listed : shard.tensors()) {
    const BlockType* type = find_block_type(listed.type);
    if (type == nullptr) {
      fail("{}: tensor \"{}\" has type {}, which is not supported; {}", origin, listed.name,
           name_of_type(listed.type), describe_supported_types());
    }
    if (!tensors.emplace(listed.name, Tensor{listed.shape, {type}, listed.bytes.data(), shard.file()}).second)
      fail("{}: tensor \"{}\" is saved twice", origin, listed.name);
  }
}

}  // namespace

std::vector<std::string> shard_names(std::string_view name) {
  constexpr std::string_view example = "-00001-of-00003.gguf";
  if (name.size() < example.size()) return {std::string(name)};
  const std::string_view stem = name.substr(0, name.size() - example.size());
  const std::string_view digits = name.substr(stem.size() + example.find("00003"), 5);
  std::int64_t count = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), count);
  std::vector<std::string> names;
  for (std::int64_t number = 1; number <= count && count <= max_shards; ++number)
    names.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, count));
  return std::ranges::count(names, name) > 0 ? names : std::vector{std::string(name)};
}

Header read_first_shard(const std::filesystem::path& path) {
  Header header(path);
  if (header.metadata().get<std::int64_t>("split.no", 0) != 0) {
    const std::vector<std::string> names = shard_names(path.string());
    fail("{}: this is a later shard of a model; name the first{}", path.string(),
         names.size() > 1 ? ", " + names.front() : "");
  }
  return header;
}

Tensors read_shards(const Header& first) {
  Tensors tensors;
  add_tensors(first, tensors);
  const Config& metadata = first.metadata();
  const auto count = metadata.get<std::int64_t>("split.count", 1);
  if (count <= 1) return tensors;
  const std::vector<std::string> names = shard_names(first.file()->path().string());
  if (std::ssize(names) != count) {
    metadata.reject("split.count", fmt::format("is {0}, so the shards need their own names, which run from "
                                               "NAME-00001-of-{0:05}.gguf to NAME-{0:05}-of-{0:05}.gguf",
                                               count));
  }
  for (std::int64_t index = 1; index < count; ++index) {
    if (!is_listed(names[index])) fail("{}: this shard is missing; download all {}", names[index], count);
    const Header shard(names[index]);
    if (shard.metadata().get<std::int64_t>("split.no", index) != index)
      shard.metadata().reject("split.no", fmt::format("must be {}, as the file's name says", index));
    add_tensors(shard, tensors);
  }
  if (const auto stated = metadata.get("split.tensors.count", std::ssize(tensors));
      stated != std::ssize(tensors))
    metadata.reject("split.tensors.count",
                    fmt::format("is {}, but the shards have {}", stated, tensors.size()));
  return tensors;
}

}  // namespace pestle::gguf
